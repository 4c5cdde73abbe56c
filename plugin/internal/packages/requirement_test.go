package packages

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		" Ruamel.YAML ":                      "ruamel-yaml",
		"httpx [ socks, HTTP2 ] >= 0.27, <1": "httpx[http2,socks]<1,>=0.27",
		"a (==1.2.*)":                        "a==1.2.*",
		"torch==2.5.1+cpu":                   "torch==2.5.1+cpu",
		"a~=1!2.0RC1.post2.dev3":             "a~=1!2.0rc1.post2.dev3",
		"backports.tarfile":                  "backports-tarfile",
		`a>=1;(os_name=="nt" or platform_system != 'Linux') and "arm" not in platform_machine`: `a>=1; ` +
			`(os_name=="nt" or platform_system != 'Linux') and "arm" not in platform_machine`,
	} {
		if got, err := Parse(text); err != nil || got.Text != want {
			t.Errorf("%q: got %q, %v", text, got.Text, err)
		}
	}
	for cause, texts := range map[string][]string{
		"is an option": {
			"-e .", "-rhunter2", "--index-url=https://u:hunter2@a.test", "a --no-binary :all:", "a\n--pre",
			"a; os_name=='x' --pre", "-",
		},
		"a path or a URL": {".", "..", "./a", "/a", `C:\a`, "a/b", "a.whl", "A-1.0.TAR.GZ", "a.zip[x]",
			"a==1+b.zip", "a@b",
			"a @ https://u:hunter2@a.test/a", "git+ssh://a.test/a", "file:a"},
		"is not a requirement": {
			"", "a b", "a,b", "a=1", "a==", "a>=x", "a[", "a\nb", "a\x00", "$(a)", "数据", "a;", "a; b",
			"a; (os_name=='x'", "a;\nos_name=='x'",
		},
		"over the limit": {strings.Repeat("a", 2001)},
	} {
		for _, text := range texts {
			if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) ||
				strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%.40q: want %q, got %v", text, cause, err)
			}
		}
	}
}

func TestReadFileAsPeopleSaveIt(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	clean := "# tools\nrequests>=2\nnumpy==2.1 \\\n    --hash=sha256:" + hash +
		" \\\n    --hash=sha256:" + hash + "\n    # via pandas\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "PowerShell": wide, "capitals": strings.ToUpper(clean),
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"trailing spaces": strings.ReplaceAll(clean, "\n", " \t\n"), "blank lines": "\n\n" + clean + "\n \n",
		"GBK comment": strings.Replace(clean, ">=2", ">=2  # \xd6\xd0\xce\xc4 \\", 1),
		"twice":       clean + "Requests >= 2\\",
	} {
		got, err := ReadFile(strings.NewReader(text))
		if err != nil || !slices.Equal(Texts(got), []string{"numpy==2.1", "requests>=2"}) ||
			!slices.Equal(got[1].Hashes, []string{hash, hash}) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"a\n\n-r other.txt": `line 3: "-r" is an option`, "a \\\n --hash=md5:00": `line 1: "--hash" is an option`,
		strings.Repeat("a\n", 1001): "1000 requirements", strings.Repeat("\n", maxFile+1): "4 MiB",
	} {
		if _, err := ReadFile(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestReadScript(t *testing.T) {
	const block = "# /// script\n# requires-python = \">=3.9\"\n" +
		"# dependencies = [\n#   \"b\",  # why\n#\n#   'A<2',\n# ]\n# ///\n"
	for name, source := range map[string]string{
		"clean": block + "print()", "BOM and CRLF": "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(block), "spaces": strings.ReplaceAll(block, "\n", "  \n"),
		"capitals": strings.ToUpper(block),
		"tight":    strings.ReplaceAll(block, "# ", "#"), "blank lines": strings.ReplaceAll(block, "\n", "\n\n"),
		"after a docstring":      "#!/usr/bin/env python\n'''It's \\''' here.\n'''\nx = \"'''\" # '''\n" + block,
		"beside another kind":    block + "# /// other\n# x = 1\n# ///\n",
		"beside one in a string": block + "text = '''\n" + strings.Replace(block, "b", "c", 1) + "'''",
		"with a fence in a tool": strings.Replace(block, "# ]\n",
			"# ]\n# [tool.x]\n# doc = \"\"\"\n# ///\n# \"\"\"\n", 1),
	} {
		if got, err := ReadScript([]byte(source)); err != nil ||
			!slices.Equal(Texts(got.Requirements), []string{"a<2", "b"}) || got.Python != ">=3.9" {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for source, want := range map[string]string{
		"\n# /// script\n# dependencies = []\nprint()": "line 2: the block is not closed",
		block + block: "line 9: this is a second",
		"# /// script\n#\n# requires = []\n# ///":                `line 3: unknown key "requires"`,
		"# /// script\n# dependencies = 'a'\n# ///":              "line 2: the value is of the wrong kind",
		"# /// script\n# dependencies = ['a', '-e .']\n# ///":    `dependency 2: "-e" is an option`,
		"# /// script\n# requires-python = 'three'\n# ///":       "not a range of versions",
		"# /// script\n" + strings.Repeat("# # note\n", 100_000): "256 KiB",
	} {
		if _, err := ReadScript([]byte(source)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAccepts(t *testing.T) {
	for clauses, want := range map[string]bool{
		"": true, ">=3.9": true, ">=3.12": false, ">3.11": true, "<3.11": false, "<=3.11.7": true, ">=3,<3.11.7": false,
		"==3.11.*": true, "==3.11": false, "!=3.11.*": false, "~=3.9": true, "~=3.9.1": false, "~=3.11.2": true,
		">=3.11.0rc1": true,
	} {
		if got := (Script{Python: clauses}).Accepts("3.11.7"); got != want {
			t.Errorf("%q: got %v", clauses, got)
		}
	}
}

func TestProvider(t *testing.T) {
	for module, want := range map[string]string{
		"yaml": "pyyaml", "PIL": "pillow", "google.protobuf": "protobuf", "psycopg": "psycopg[binary]",
		"typing_extensions": "typing-extensions",
		"numpy.gone":        "", "_ssl": "", "tkinter": "", "google": "", "a]\n[b": "", "a>=1": "", "": "",
	} {
		if got, ok := Provider(module); got.Text != want || ok != (want != "") {
			t.Errorf("%q: got %q", module, got.Text)
		}
	}
	for pair := range strings.FieldsSeq(providers) {
		module, _, _ := strings.Cut(pair, "=")
		if _, ok := Provider(module); !ok {
			t.Errorf("%s is not usable", pair)
		}
	}
}
