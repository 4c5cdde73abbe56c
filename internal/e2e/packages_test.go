package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// entries lists what is in the package cache, and what is being made for it.
func (u *user) entries() (done, partial []os.DirEntry) {
	done, _ = os.ReadDir(filepath.Join(u.state(), "packages"))
	partial, _ = os.ReadDir(filepath.Join(u.state(), "installing"))
	return done, partial
}

func TestPackagesAreInstalledOnceAndReadOnly(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pip", "numpy")
		x := u.newIndex()
		// The index has no numpy: the interpreter's own will do.
		x.wheel("top_level", "1.0", "base>=2", "numpy")
		x.wheel("base", "1.0")
		x.wheel("base", "2.0")
		compiled := x.compiled(u)
		audit := filepath.Join(u.home, "audit.log")
		c := u.serve("--mode", "read-only", "--audit-log", audit)

		c.python("import fast").
			fails(`[module fast is missing; if it is from the package fast, call again with packages: ["fast"]]`)
		const code = `import base, fast, subprocess, top_level
print(base.version, fast.triple(14), subprocess.check_output("top_level", text=True), end="")`
		c.python("# /// script\r\n# dependencies = [\"Top.Level\"]\r\n# ///\r\n"+code, "fast").is("2.0 42 1.0\n")
		x.Close()
		c.python(code, "FAST", "top-level").is("2.0 42 1.0\n")
		u.cli(code, "--with", "top_level", "--with", "fast").is("2.0 42 1.0\n")
		c.python(`import base; open(base.__file__, "a")`, "fast", "top-level").fails("Read-only file system")
		c.python("import base").fails("module base is missing")

		u.write("fast.whl", string(x.files[compiled]))
		c.python(`import sys, zipfile; zipfile.ZipFile("fast.whl").extractall("/tmp/x")
sys.path.append("/tmp/x"); import fast; print(fast.triple(1))`).is("3\n")

		c.mu.Lock()
		defer c.mu.Unlock()
		told := strings.Join(c.progress, "\n")
		if strings.Count(told, "installing fast, top-level") != 1 || !strings.Contains(told, "downloading "+compiled) {
			u.Errorf("progress:\n%s", told)
		}
		if log := u.read(audit); strings.Count(log, `"target":"`+x.Listener.Addr().String()+`","allowed":true`) != 1 {
			u.Errorf("audit log:\n%s", log)
		}
	})
}

func TestInstallerSeesOnlyTheIndex(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pip")
		x := u.newIndex()
		var hits atomic.Int32
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
		defer other.Close()
		u.flags = append(u.flags, "--allow-net", other.Listener.Addr().String(), "--env", "TOKEN=operator")
		look := fmt.Sprintf(`import os, urllib.request
def reaches(url):
    try:
        return bool(urllib.request.urlopen(url))
    except OSError:
        return False
seen = os.path.exists(%q), reaches(%q), "TOKEN" in os.environ
`, u.write("notes.txt", "private"), other.URL)
		x.source("nosy", look+"assert seen == (False, False, False), seen")

		u.cli("import nosy; print(nosy.version)", "--with", "nosy", "--package-builds").succeeds("built\n")
		if hits.Load() != 0 {
			u.Error("the build reached a host that only programs may")
		}
		u.cli(look + "print(seen)").is("(True, True, True)\n")
	})
}

func TestFailedInstallRunsAndLeavesNothing(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.source("unbuilt", "")
	x.wheel("direct", "1.0", "other @ "+x.URL+"/other-1.0-py3-none-any.whl")
	c := u.serve()
	try := func(code string, packages ...string) result {
		return c.call("python", args{"code": code + "\nopen('ran', 'w')", "save_to": "saved.py", "packages": packages})
	}
	try("", "absent").isRefused("cannot install absent, so nothing was run",
		"has no package absent", "No matching distribution found for absent")
	try("", "unbuilt").isRefused("--package-builds")
	try("", "direct").isRefused("the installer can reach only the package index")
	try("", "--target=/tmp", "./local", "a @ https://user:hunter2@a.test/a.whl").
		isRefused(`package 1: "--target" is an option`, "package 2: a path", "package 3: a path").lacks("hunter2")
	try("# /// script\n# dependencies = [unquoted]\n# ///").isRefused("PEP 723 block, line 2")
	try("# /// script\n# requires-python = '>=4'\n# ///").isRefused("requires Python >=4")
	if n := x.count("unbuilt-1.0.zip").Load() + x.count("other-1.0-py3-none-any.whl").Load(); n != 0 {
		t.Errorf("%d downloads of what is not a listed wheel", n)
	}
	x.Close()
	try("", "direct").isRefused("cannot connect to "+x.Listener.Addr().String(), "tried 4 times")

	left, _ := os.ReadDir(u.workspace)
	if done, partial := u.entries(); len(done)+len(partial)+len(left) != 0 {
		t.Errorf("left behind: %v %v %v", done, partial, left)
	}
	try("# /// script\n# requires-python = '>=3.9'\n# ///").succeeds()
}

func TestBusyIndexNeverMeansAnOlderVersion(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("app", "1.0")
	x.wheel("app", "2.0", "lib")
	lib := x.wheel("lib", "1.0")
	// The page fails for a whole installation and once more. Then it lists its file with no hash.
	x.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case !strings.HasSuffix(r.URL.Path, "/lib/"):
			return true
		case x.count("lib").Load() <= 5:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			fmt.Fprintf(w, `<a href="/%s"></a>`, lib)
		}
		return false
	})
	const code = "import app; print('version', app.version)"
	u.cli(code, "--with", "app").isRefused("answered 429 for package lib")
	u.write("pins.txt", fmt.Sprintf("app\nlib --hash=sha256:%x\n", sha256.Sum256(x.files[lib])))
	u.cli(code, "--requirements", "pins.txt").succeeds("version 2.0")
}

func TestOperatorLimitsPackages(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	// Each of these is refused before an index is needed; the rule is there in case it is not.
	closed := []string{"--deny-net", "pypi.org", "--with", "app"}
	u.cli("1", append(closed, "--public-net", "none")...).isRefused("--public-net is none", "--package-index")
	u.cli("1", append(closed, "--packages=false")...).isRefused("--packages=false")
	u.cli("import yaml_absent", "--packages=false").fails("add it to the image or the project's .venv")
	u.cli("import sklearn").fails("run again with --with 'scikit-learn'")

	x := u.newIndex()
	x.wheel("app", "1.0", "lib")
	x.wheel("lib", "1.0")
	u.flags = append(u.flags, "--public-net", "none", "--with", "app")
	u.cli("import app, lib", "--allow-package", "App", "--allow-package", "lib").succeeds()
	// What was cached under a longer list does not count under a shorter one.
	u.cli("import app, lib", "--allow-package", "app").isRefused("they need lib", "--allow-package lib")
	u.cli("import app, lib", "--allow-package", "lib").isRefused("app is not among the allowed packages (lib)")
	if n := x.count("lib").Load(); n != 1 {
		t.Errorf("the index was asked for lib %d times", n)
	}
}

func TestConcurrentAndKilledInstalls(t *testing.T) {
	on(t, func(u *user) {
		u.needs("pip")
		x := u.newIndex()
		file := x.wheel("slow", "1.0")
		asked := make(chan struct{})
		x.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, file) && x.count(file).Load() == 1 {
				close(asked)
				<-r.Context().Done()
			}
			return true
		})
		killed := u.command("python", "--with", "slow", "-c", "1")
		u.must(killed.Start())
		select {
		case <-asked:
		case <-time.After(2 * time.Minute):
			u.Error("the installer never asked for the wheel")
		}
		u.must(killed.Process.Kill())
		_ = killed.Wait()
		if done, _ := u.entries(); len(done) != 0 {
			u.Fatalf("a killed install left %v", done)
		}

		var all sync.WaitGroup
		results := make([]result, 3)
		for i := range results {
			all.Go(func() { results[i] = u.cli("import slow; print('version', slow.version)", "--with", "slow") })
		}
		all.Wait()
		for _, r := range results {
			r.succeeds("version 1.0")
		}
		// The lock goes with the killed process, so one of the three installs.
		if done, partial := u.entries(); len(done) != 1 || len(partial) != 0 || x.count(file).Load() != 2 {
			u.Errorf("entries %v, partial %v, downloads %d", done, partial, x.count(file).Load())
		}
	}, "native", "docker")
}

func TestInstallIsOutsideTheTimeout(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("slow", "1.0")
	x.intercept(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(2500 * time.Millisecond) // once for the page and once for the file
		return true
	})
	u.cli("import slow", "--with", "slow", "--timeout", "5s").
		succeeds("glovebox: installing slow\n", "glovebox: installed in ")
}

func TestPrivateIndexBehindACompanyProxy(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("inner", "1.0")
	x.source("leaky", "import os, sys; sys.exit('found' if 'hunter2' in str(os.environ) else 'no password here')")
	x.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password != "hunter2/" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password == "hunter2/"
	})
	server, ca := u.secure(x)
	tunnels := u.behindProxy(server)
	audit := filepath.Join(u.home, "audit.log")
	install := func(name, password string, flags ...string) result {
		return u.cli("import "+name, append(flags, "--with", name, "--audit-log", audit,
			"--package-index", "https://me:"+password+"@"+company+x.prefix+"/simple/")...).
			lacks("hunter").lacks(x.prefix)
	}
	install("inner", "hunter2%2F").isRefused("--ca-file")
	install("inner", "hunter3", "--ca-file", ca).isRefused("answered 401", "user:password@")
	install("inner", "hunter2/", "--ca-file", ca).isRefused("percent-encode")
	install("inner", "hunter2%2F", "--ca-file", ca, "--deny-net", company).isRefused("--deny-net " + company)
	install("leaky", "hunter2%2F", "--ca-file", ca, "--package-builds").isRefused("no password here")
	install("inner", "hunter2%2F", "--ca-file", ca).succeeds()
	log := u.read(audit)
	if tunnels.Load() == 0 || strings.Contains(log, "hunter") || !strings.Contains(log, company+":443") {
		t.Errorf("%d tunnels; audit log:\n%s", tunnels.Load(), log)
	}
}

func TestInterpreterWithoutPip(t *testing.T) {
	u := newUser(t, "native")
	u.needs("ensurepip")
	x := u.newIndex()
	x.wheel("app", "1.0")
	bare := filepath.Join(u.home, "bare")
	u.host(systemPython, "-m", "venv", "--without-pip", bare)
	u.flags = append(u.flags, "--python", filepath.Join(bare, "bin/python"))
	u.cli("import pip").fails("No module named 'pip'")
	u.cli("import app", "--with", "app").succeeds("installing app")

	// An entry leaves out what the interpreter had, so it lapses when that changes.
	site, _ := filepath.Glob(filepath.Join(bare, "lib/*/site-packages"))
	u.write(filepath.Join(site[0], "added.py"), "")
	u.cli("import app", "--with", "app").succeeds("installing app")
}

func TestPackagesOnTheHost(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	u.newIndex().wheel("app", "1.0")
	u.cli("import app; app.main()", "--with", "app", "--mode", "danger-full-access").succeeds("1.0\n")
}

func TestInstallerThatCannotWork(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	u.newIndex().wheel("app", "1.0")
	bare := filepath.Join(u.home, "bare")
	u.host(systemPython, "-m", "venv", "--without-pip", bare)
	u.after(barNamespaces).cli("import app", "--with", "app").isRefused("no network for an installer")
	flags := []string{"--with", "app", "--python", bare + "/bin/python"}
	u.after("mount -t tmpfs none /usr/share/python-wheels").cli("import app", flags...).
		isRefused("has neither pip nor ensurepip")
	u.after("true").cli("import app", flags...).succeeds()
}
