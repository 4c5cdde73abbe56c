package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// distribution records a package as installed in site, with a module that gives its version.
func (u *user) distribution(site, name, version string) {
	u.write(filepath.Join(site, name+".py"), fmt.Sprintf("version = %q\n", version))
	u.write(filepath.Join(site, name+"-"+version+".dist-info/METADATA"), "Name: "+name+"\nVersion: "+version+"\n")
}

func (c *client) shell(command string, packages ...string) result {
	c.Helper()
	return c.call("exec", args{"command": command, "packages": packages})
}

func TestPackagesNeverHideTheProject(t *testing.T) {
	on(t, func(u *user) {
		u.needs("pip")
		x := u.newIndex()
		x.wheel("plugin", "1.0", "app>=2", "lib")
		x.wheel("app", "2.0")
		x.wheel("lib", "2.0")
		site := u.venv()
		u.distribution(site, "lib", "1.0")
		// The source is where no convention would find it, so only the environment knows of it.
		u.write("code/app.py", "version = 'source'\n")
		u.write(filepath.Join(site, "app.pth"), u.path("code")+"\n")
		u.write(filepath.Join(site, "app-0.1.dist-info/METADATA"), "Name: app\nVersion: 0.1\n")
		u.write(filepath.Join(site, "app-0.1.dist-info/direct_url.json"), `{"dir_info": {"editable": true}}`)

		const code = "import app, lib, plugin; print(app.version, lib.version)"
		c, want := u.serve(), "source 1.0\n"
		if !u.native() {
			c.python("import lib").fails(".venv was not used", "--project")
			c.python(code, "plugin").is("2.0 2.0\n")
			u.must(os.Rename(u.path("code"), u.path("src")))
			want = "source 2.0\n"
		}
		c.python(code, "plugin").is(want)
		c.shell("python3 -c '"+code+"'", "plugin").is(want)

		u.write("other/app.py", "version = 'named'\n")
		u.cli(code, "--with", "plugin", "--env", "PYTHONPATH=other").succeeds("named ")
	}, "native", "docker")
}

func TestNearestVenvIsActivated(t *testing.T) {
	u := newUser(t, "native")
	for _, path := range []string{"venv", "backend/.venv"} {
		u.host(systemPython, "-m", "venv", "--without-pip", path)
	}
	u.write("backend/app/venv/__init__.py", "")
	c := u.serve()
	for workdir, venv := range map[string]string{"": "venv", "backend/app": "backend/.venv"} {
		want := u.path(venv) + "\n"
		c.call("python", args{"code": "import sys; print(sys.prefix)", "workdir": workdir}).is(want)
		const command = `echo $VIRTUAL_ENV; python -c "import sys; print(sys.prefix)"`
		c.call("exec", args{"command": command, "workdir": workdir}).is(want + want)
	}
}

func TestManagedInterpreterIsShown(t *testing.T) {
	u := newUser(t, "native")
	version := strings.TrimSpace(u.host(systemPython, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"))
	// A copy of the system's interpreter finds its library as an installation's does.
	install := func(prefix string) string {
		python := u.write(filepath.Join(u.home, prefix, "bin/python"+version), u.read(systemPython))
		u.write(filepath.Join(u.home, prefix, "token"), "hunter2")
		return python
	}
	managed := install(".local/share/uv/python/cpython-3.0.1")
	other, private := install(".pyenv/versions/3.0.1"), install("private")
	u.must(os.Symlink("cpython-3.0.1", filepath.Join(u.home, ".local/share/uv/python/cpython-3.0")))
	u.must(os.Symlink(filepath.Join(u.home, "private"), filepath.Join(u.home, ".pyenv/versions/away")))
	u.env = append(u.env, "PYENV_ROOT=")
	c := u.serve()
	try := func(home string) result {
		home = u.home + "/" + home
		u.must(os.RemoveAll(u.path(".venv")))
		u.write(".venv/pyvenv.cfg", "home = "+home+"\r\nversion_info = "+version+"\r\n")
		u.must(os.Mkdir(u.path(".venv/bin"), 0o755))
		u.must(os.Symlink(home+"/python"+version, u.path(".venv/bin/python")))
		const code = "import os, sys; print('.venv' in sys.prefix, *map(os.path.exists, [%q, %q, %q, %q]))"
		return c.python(fmt.Sprintf(code, managed, other, private, filepath.Join(filepath.Dir(managed), "../token")))
	}
	try(".local/share/uv/python/cpython-3.0/bin").is("True True True False False\n")
	try(".pyenv/versions/3.0.1/bin").is("True True True False False\n")
	for _, home := range []string{"private/bin", ".pyenv/versions/../../private/bin", ".pyenv/versions/away/bin"} {
		try(home).succeeds("False True True False False\n", ".venv was not used")
	}
}

func TestAVenvOnAnotherInterpreter(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("app", "1.0", "old; python_version < '3.10'", "lib")
	x.wheel("old", "1.0")
	x.wheel("lib", "2.0")
	oldest := filepath.Dir(filepath.Dir(testenv.Need(t, "OLDEST_PYTHON")))
	u.host(oldest+"/bin/python3", "-m", "venv", "--without-pip", ".venv")
	u.distribution(u.path(".venv/lib/python3.9/site-packages"), "lib", "1.0")
	const code = "import app, importlib.util, lib; print('got', lib.version, bool(importlib.util.find_spec('old')))"

	// What the .venv names does not come into sight, and the packages do without it.
	u.cli(code, "--with", "app").succeeds("got 2.0 False", ".venv was not used")
	u.env = append(u.env, "CONDA_EXE="+oldest+"/bin/python3")
	u.cli(code, "--with", "app").succeeds("got 1.0 True").lacks("not used")
}

const appProject = `[project]
name = "My.App"
version = "0.3"
dependencies = ["lib<2"]
scripts = {myapp = "my_app:main"}
[dependency-groups]
dev = ["checker"]
`

// appSource writes the project that appProject describes, whose command prints the versions that it sees.
func (u *user) appSource() {
	u.write("pyproject.toml", appProject)
	u.write("src/my_app/__init__.py", `import checker, importlib.metadata, lib
def main(): print(importlib.metadata.version("my-app"), lib.version, checker.version)
`)
}

func TestProjectIsBuilt(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pip")
		x := u.newIndex()
		old := x.wheel("lib", "1.0")
		x.wheel("lib", "1.5")
		x.wheel("lib", "2.0")
		checker := x.wheel("checker", "1.0", "my-app")
		u.appSource()
		u.write("setup.py", "raise SystemExit('it ran')")
		c := u.serve("--project", "--mode", "read-only")
		c.shell("myapp").is("0.3 1.5 1.0\n")
		if !u.native() {
			return
		}

		x.wheel("plugin", "1.0", "my-app>=1", "lib")
		x.wheel("my_app", "1.0")
		c.python("import my_app, plugin; my_app.main()", "plugin").is("0.3 1.5 1.0\n")

		const entry = "[[packages]]\nname = %q\nversion = '1.0'\nwheels = [{hashes = {sha256 = '%x'}}]\n"
		lock := "lock-version = '1.0'\n" + fmt.Sprintf(entry, "checker", sha256.Sum256(x.files[checker])) +
			fmt.Sprintf(entry, "pywin32", sha256.Sum256(nil)) + "marker = \"os_name == 'nt'\"\n"
		u.write("pylock.toml", lock+fmt.Sprintf(entry, "lib", sha256.Sum256(x.files[old])))
		c.shell("myapp").is("0.3 1.0 1.0\n")
		u.write("pylock.toml", lock+fmt.Sprintf(entry, "lib", sha256.Sum256(nil)))
		c.shell("myapp").isRefused("the environment of pylock.toml", "no file of lib with a hash")
		u.write("uv.lock", "version = 1\n<<<<<<< HEAD\n")
		c.shell("myapp").isRefused("uv.lock: line 2")
	})
}

func TestInstallationOutlivesItsCall(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	file := x.wheel("slow", "1.0")
	first, giveUp := context.WithCancel(t.Context())
	release := make(chan struct{})
	x.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, file) {
			giveUp()
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return true
	})
	audit := filepath.Join(u.home, "audit.log")
	c := u.serve("--audit-log", audit)
	call := &mcp.CallToolParams{Name: "python", Arguments: args{"code": "1", "packages": []string{"slow"}}}
	if _, err := c.session.CallTool(first, call); err == nil {
		t.Fatal("the first call was answered")
	}
	testenv.Await(t, "the first call has ended", func() bool { return strings.Contains(u.read(audit), "outcome") })
	close(release)
	c.python("import slow; print(slow.version)", "slow").is("1.0\n")
	if n := x.count(file).Load(); n != 1 {
		t.Errorf("the wheel was downloaded %d times", n)
	}
}
