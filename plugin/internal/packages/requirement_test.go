package packages

import (
	"strings"
	"testing"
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

func TestAccepts(t *testing.T) {
	for clauses, want := range map[string]bool{
		"": true, ">=3.9": true, ">=3.12": false, ">3.11": true, "<3.11": false, "<=3.11.7": true, ">=3,<3.11.7": false,
		"==3.11.*": true, "==3.11": false, "!=3.11.*": false, "~=3.9": true, "~=3.9.1": false, "~=3.11.2": true,
		">=3.11.0rc1": true,
	} {
		if got := (Spec{Python: clauses}).Accepts("3.11.7"); got != want {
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
