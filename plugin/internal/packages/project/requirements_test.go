package project

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

func readRequirements(text string) (packages.Spec, error) {
	files := tree{"r.txt": text, "pins/c.txt": "b<2\n-r more.txt", "pins/more.txt": "c", "setup.py": ""}
	spec, _, err := ReadRequirements(files, root, "r.txt")
	return spec, err
}

func TestOptions(t *testing.T) {
	spec, err := readRequirements("-i https://pypi.org/simple\n--trusted-host a.test\n-cpins/c.txt\n" +
		"--only-binary :all:\n--only-binary=A,b\n--pre\n--find-links='./wheels'\na")
	got := fmt.Sprint(packages.Texts(spec.Requirements), packages.Texts(spec.Constraints), spec.Options, spec.Indexes)
	const want = "[a c] [b<2] [--only-binary=:all: --only-binary=a,b --pre] [https://pypi.org/simple ./wheels]"
	if err != nil || got != want {
		t.Errorf("%s, %v", got, err)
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
		got, err := readRequirements(text)
		if err != nil || !slices.Equal(packages.Texts(got.Requirements), []string{"numpy==2.1", "requests>=2"}) ||
			!slices.Equal(got.Hashes()["numpy"], []string{"sha256:" + hash, "sha256:" + hash}) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"a\n\n--target /x": `line 3: "--target" is an option`, "a \\\n --hash=md5:00": "line 1: --hash takes",
		"--pre --target=/x": "a line of its own", "--only-binary a --target=/x": "a line of its own",
		"-e .":                      "only --project",
		strings.Repeat("a\n", 1001): "1000 requirements", strings.Repeat("\n", maxRequirementsFile+1): "4 MiB",
	} {
		if _, err := readRequirements(text); !strings.Contains(fmt.Sprint(err), want) {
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
			!slices.Equal(packages.Texts(got.Requirements), []string{"a<2", "b"}) || got.Python != ">=3.9" {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for source, want := range map[string]string{
		"\n# /// script\n# dependencies = []\nprint()": "line 2: the block is not closed",
		block + block: "line 9: this is a second",
		"# /// script\n#\n# requires = []\n# ///":             `line 1: unknown key "requires"`,
		"# /// script\n# dependencies = 'a'\n# ///":           "line 2: the value is of the wrong kind",
		"# /// script\n# dependencies = ['a', '-e .']\n# ///": `item 2: "-e" is an option`,

		"# /// script\n# dependencies = ['a_b']\n# [tool.uv.sources]\n# A-B.path = 'lib'\n# ///": "a-b comes from",

		"# /// script\n# requires-python = 'three'\n# ///":       "not a range of versions",
		"# /// script\n" + strings.Repeat("# # note\n", 100_000): "256 KiB",
	} {
		if _, err := ReadScript([]byte(source)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
