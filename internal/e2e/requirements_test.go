package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestRequirementsFile(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pip")
		x := u.newIndex()
		old := x.wheel("pinned", "1.0")
		x.wheel("pinned", "2.0")
		c := u.serve("--config", u.write(filepath.Join(u.home, "config.toml"), `requirements = "requirements.txt"`))
		c.python("1").isRefused("requirements.txt: it is not in the workspace")
		u.must(os.Symlink(u.write(filepath.Join(u.home, "outside"), "hunter2 hunter2"), u.path("requirements.txt")))
		c.python("1").isRefused("outside the workspace").lacks("hunter2")
		u.must(os.Remove(u.path("requirements.txt")))
		u.write("requirements.txt", "pinned\n--extra-index-url "+x.URL+"\n")
		c.python("1").isRefused("it names an index", "--package-index")

		u.write("requirements.txt", fmt.Sprintf("\ufeff# locked\r\n\r\nPinned \\\r\n"+
			"  --hash=sha256:%x\r\n  # via app\r\n"+
			"pywin32 ; sys_platform == 'win32'\r\n", sha256.Sum256(x.files[old])))
		c.python("import pinned; print(pinned.version)").is("1.0\n")
	})
}

func TestRequirementsAreReadAsByPip(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("app", "1.0", "lib")
	x.wheel("app", "2.0", "withdrawn")
	lib := x.wheel("lib", "1.0")
	x.wheel("lib", "2.0")
	x.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/withdrawn/"):
			fmt.Fprint(w, "<h1>Links for withdrawn</h1>")
		case strings.HasSuffix(r.URL.Path, lib) && x.count(lib).Load() == 1:
			w.Header().Set("Content-Length", fmt.Sprint(len(x.files[lib])))
			_, _ = w.Write(x.files[lib][:100])
		default:
			return true
		}
		return false
	})
	u.write("r.txt", "-i https://pypi.org/simple\n--only-binary :all:\n-c pins/c.txt\napp\n")
	u.write("pins/c.txt", "lib<2\nabsent==1\nlib==3; os_name == 'nt'\n")
	u.cli("import app, lib; print('versions', app.version, lib.version)", "--requirements", "r.txt").
		succeeds("versions 1.0 1.0")
}

func TestAStrangersPackageNeverStandsIn(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("mine", "1.0")
	c := u.serve()
	with := func(settings string) result {
		return c.python("# /// script\n# dependencies = ['mine']\n# " + settings + "\n# ///\nimport mine")
	}
	with("tool.uv.sources.Mine = {path = 'libs/mine'}").isRefused("mine comes from [tool.uv.sources]")
	with("tool.uv.find-links = ['wheels']").isRefused("other than the one in use")
	with("tool.uv.index = [{url = 'https://me:hunter2@a.test/simple'}]").isRefused("--package-index").lacks("hunter2")
	if x.count("mine").Load() != 0 {
		t.Error("the index was asked")
	}
	with("tool.uv.index = [{url = '" + x.URL + x.prefix + "/simple'}]").succeeds()
}

func TestAWheelIsInstalledWhole(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pip")
		u.newIndex().add("whole-1.0-py3-none-any.whl", wheelOf("whole", "1.0", "py3-none-any", files{
			"whole.pth":                            "inner\nimport os; os.environ['HOOKED'] = 'hooked'\n",
			"whole-1.0.data/data/share/whole/fact": "data",
			"inner/whole.py": `import os, sys, sysconfig
prefixes = sys.prefix, sysconfig.get_path("data"), os.path.dirname(__file__) + "/../../../.."
print(os.environ["HOOKED"], *(open(prefix + "/share/whole/fact").read() for prefix in prefixes), flush=True)`,
		}))
		const want = "hooked data data data\n"
		c := u.serve()
		c.python("import whole\n"+shell("python3 -c 'import whole'"), "whole").is(want + want)
		c.shell("python3 -c 'import whole'", "whole").is(want)
	})
}

func TestAJobKeepsItsPackages(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	for _, name := range []string{"kept", "second", "third"} {
		x.wheel(name, "1.0")
	}
	c := u.serve()
	const code = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nimport kept; kept.main()"
	c.call("python", args{"code": code, "packages": []string{"kept"}, "run_in_background": true})
	done, _ := u.entries()
	entry := filepath.Join(u.state(), "packages", done[0].Name())
	u.must(os.Chtimes(entry, time.Time{}, time.Now().AddDate(0, 0, -40)))
	u.cli("1", "--with", "second").succeeds()
	u.write("go", "")
	if got := c.call("job_output", args{"job_id": "python-1", "wait": true}).text; !strings.HasPrefix(got, "1.0\n") {
		t.Errorf("the job gave %s", got)
	}
	u.cli("1", "--with", "third").succeeds()
	if _, err := os.Stat(entry); err == nil {
		t.Error("the entry is not pruned after the job either")
	}
}
