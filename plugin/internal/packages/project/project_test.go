package project

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

var root = filepath.FromSlash("/ws")

// A tree maps paths in the workspace to texts.
type tree map[string]string

func (t tree) Open(path string) (io.ReadCloser, error) {
	relative, _ := filepath.Rel(root, path)
	if !filepath.IsLocal(relative) {
		return nil, fs.ErrPermission
	}
	text, ok := t[filepath.ToSlash(relative)]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(text)), nil
}

func (t tree) HasModules(folder string) bool {
	_, err := t.Open(filepath.Join(folder, "app.py"))
	return err == nil
}

// describe returns the file that decided, the requirements, the sources and the local projects; or the error.
func (t tree) describe(folder string) string {
	p, err := Read(t, root, filepath.Join(root, folder), nil)
	if err != nil {
		return filepath.ToSlash(err.Error())
	}
	var names []string
	for _, local := range p.Local {
		names = append(names, local.Name+"="+local.Version)
	}
	return filepath.ToSlash(fmt.Sprint(p.File, " ", packages.Texts(p.Requirements), p.Sources, names))
}

const pyprojectText = `[project]
name = "App"
dynamic = ["version"]
dependencies = ["lib>=1"]
[project.optional-dependencies]
Fast_IO = ["speedup"]
docs = ["sphinx"]
[dependency-groups]
dev = [{include-group = "test"}, "app[fast-io]"]
test = ["pytest", {include-group = "dev"}]
lint = ["ruff"]
`

const uvLockText = `version = 1
[[package]]
name = "app"
source = { editable = "." }
dependencies = [
    { name = "lib", version = "1.0", source = { registry = "r" }, marker = "python_full_version < '3.10'" },
    { name = "lib", version = "2.0", source = { registry = "r" }, extra = ["fast"] },
    { name = "member" },
]
optional-dependencies = { docs = [{ name = "theme" }] }
dev-dependencies = { dev = [{ name = "pytest", marker = "extra == 'group-3-app-dev'" }], lint = [{ name = "theme" }] }
[[package]]
name = "lib"
version = "1.0"
source = { registry = "r" }
[[package]]
name = "lib"
version = "2.0"
source = { registry = "r" }
optional-dependencies = { fast = [{ name = "speedup" }] }
[[package]]
name = "member"
source = { editable = "libs/member" }
dependencies = [{ name = "speedup" }]
[[package]]
name = "pytest"
version = "8.0"
source = { registry = "r" }
dependencies = [{ name = "pytest" }]
[[package]]
name = "speedup"
version = "3"
source = { registry = "r" }
[[package]]
name = "theme"
source = { git = "https://me:hunter2@a.test/theme" }
`

const pylockText = `lock-version = "1.0"
[[packages]]
name = "app"
directory = { path = ".", editable = true }
[[packages]]
name = "lib"
version = "1.0"
marker = "'docs' in extras or 'dev' in dependency_groups"
sdist = { url = "u", hashes = { sha256 = "abababababababababababababababababababababababababababababababab" } }
`

func TestTheFirstFileDecides(t *testing.T) {
	files := tree{
		"uv.lock": uvLockText, "pylock.toml": pylockText, "pyproject.toml": pyprojectText, "src/app.py": "",
		"requirements.txt": "-r req/dev.txt\n", "req/dev.txt": "--requirement=base.txt\nblack\n",
		"req/base.txt":               "-r dev.txt\n-e ./libs/member[x]\n",
		"libs/member/pyproject.toml": "project = {name='member', version='2', optional-dependencies={x=['y']}}",
		"libs/member/src/app.py":     "",
	}
	if got := files.describe("libs/member"); got != "uv.lock [speedup==3] [/ws/libs/member/src] [member=2]" {
		t.Errorf("in a member: got %s", got)
	}
	for _, want := range []string{
		"uv.lock [lib==1.0 lib==2.0 pytest==8.0 speedup==3] [/ws/src /ws/libs/member/src] [app=0 member=2]",
		"pylock.toml [lib==1.0] [/ws/src] [app=0]",
		"pyproject.toml [lib>=1 pytest speedup] [/ws/src] [app=0]",
		"requirements.txt [black y] [/ws/libs/member/src /ws/src] [member=2]",
	} {
		windows := maps.Clone(files)
		for name, text := range windows {
			windows[name] = "\ufeff\r\n" + strings.ReplaceAll(text, "\n", " \r\n")
		}
		for _, each := range []tree{files, windows} {
			if got := each.describe("tests/unit"); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
		delete(files, strings.Fields(want)[0])
	}
}

func TestOtherOriginsAreNoticed(t *testing.T) {
	const app = "[project]\nname = 'app'\ndependencies = ['a']\n"
	for want, files := range map[string]tree{
		"[one two]": {"pyproject.toml": app + "[tool.uv]\nextra-index-url = ['one']\n" +
			"index = [{url = 'two'}, {url = 'for publishing', explicit = true}]"},
		"[poetry]":  {"pyproject.toml": app + "[[tool.poetry.source]]\nurl = 'poetry'"},
		"[wheels]":  {"pyproject.toml": app, "uv.toml": "find-links = ['wheels']"},
		"[r r r r]": {"uv.lock": uvLockText}, // It has no hashes.
	} {
		if p, err := Read(files, root, root, nil); err != nil || fmt.Sprint(p.Indexes) != want {
			t.Errorf("want %s, got %s, %v", want, p.Indexes, err)
		}
	}
	files := tree{"pyproject.toml": "tool.uv = {workspace = {}, sources.a.workspace = true}", "app/pyproject.toml": app}
	if got := files.describe("app"); !strings.Contains(got, "a comes from [tool.uv.sources]") {
		t.Errorf("in a member: got %s", got)
	}
}

func TestSourcesFollowTheBuildBackend(t *testing.T) {
	for settings, want := range map[string]string{
		"": "[/ws/src /ws]",
		"tool.setuptools.package-dir = {'' = 'lib'}":             "[/ws/lib]",
		"tool.hatch.build.targets.wheel.packages = ['py/app/']":  "[/ws/py]",
		"tool.poetry.packages = [{include = 'app', from = 'a'}]": "[/ws/a]",
		"tool.uv.build-backend.module-root = ''":                 "[/ws]",
		"tool.maturin.python-source = '../../home'":              "[]",
	} {
		if got := filepath.ToSlash(fmt.Sprint(Sources(tree{"pyproject.toml": settings}, root, root))); got != want {
			t.Errorf("%s: got %s", settings, got)
		}
	}
}

func TestFaultsNameTheirCause(t *testing.T) {
	const named = "[project]\nname = 'app'\n"
	numbered := func(format string) (text string) {
		for i := range 1001 {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	for _, c := range []struct{ file, text, want string }{
		{"uv.lock", numbered("k%d = 1\n"), "1000 tables, or keys"},
		{"uv.lock", numbered("[[package]]\n[t%d]\n"), "1000 tables, or keys"},
		{"uv.lock", "a = [{b = {" + numbered("k%d = 1, ") + "z = 1}}]", "1000 tables, or keys"},
		{"pyproject.toml", "[project]\ndependencies = ['a']", "has no name"},
		{"README", "", "there is no uv.lock"},
		{"uv.lock", "", "version = 1"},
		{"uv.lock", "version = 1\n[[package]\n", "uv.lock: line 2"},
		{"uv.lock", strings.Replace(uvLockText, `"member" },`, `"theme" },`, 1), `"theme" comes from a repository`},
		{"uv.lock", strings.Replace(uvLockText, `"member" },`, `"gone" },`, 1), `"gone" is needed but not locked`},
		{"uv.lock", strings.Replace(uvLockText, `"8.0"`, `"8 --pre"`, 1), "is not a package with a version"},
		{"uv.lock", strings.Replace(uvLockText, "libs/member", "../other", 1), "permission denied"},
		{"pylock.toml", "lock-version = '2.0'", "lock-version"},
		{"pylock.toml", strings.Replace(pylockText, "sha256", "md5", 1), "no valid SHA-256"},
		{"pyproject.toml", named + "dependencies = 'a'", "line 3: the value is of the wrong kind"},
		{"pyproject.toml", named + "dependencies = ['a @ https://me:hunter2@a.test']", "item 1: a path or a URL"},
		{"pyproject.toml", named + "dependencies = ['a']\n[tool.uv.sources]\nA = {path = 'a'}", "a comes from"},
		{"pyproject.toml", named + "dependencies = ['a']\n[tool.poetry.dependencies]\na.path = 'a'", "a comes from"},
		{"pyproject.toml", named + "[tool.uv]\ndefault-groups = ['gone']", `no group "gone"`},
		{"pyproject.toml", named + "[tool.uv]\noverride-dependencies = ['a']", "run uv lock"},
		{"pyproject.toml", named + "dynamic = ['dependencies']", "would run its build"},
		{"pyproject.toml", named + "scripts = {'../x' = 'a:b'}", "cannot be the name of a script"},
		{"pyproject.toml", strings.Repeat("\n", maxPyproject+1), "over the limit of 1 MiB"},
		{"requirements.txt", "a\n-r gone.txt", "line 2: gone.txt does not exist"},
		{"requirements.txt", "-r ../secret", "permission denied"},
		{"requirements.txt", "-r https://me:hunter2@a.test/r.txt", "not a URL"},
		{"requirements.txt", "-e git+https://me:hunter2@a.test/a", "a repository or a URL"},
		{"requirements.txt", "-e ./gone", "not a folder with a pyproject.toml"},
		{"requirements.txt", strings.Repeat("a\n", 1001), "1000 requirements"},
	} {
		got := tree{c.file: c.text}.describe("")
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter") {
			t.Errorf("want %q, got %s", c.want, got)
		}
	}
}
