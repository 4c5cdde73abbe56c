package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// shell is a program that runs a script, and stops at its first failure.
func shell(script string) string {
	return fmt.Sprintf("import subprocess, sys; sys.exit(subprocess.call(['sh', '-ec', %q]))", script)
}

// repository makes the workspace a repository of a user who has credentials.
func (u *user) repository() {
	u.write(filepath.Join(u.home, ".gitconfig"), "[user]\nname = 李 Lei\nemail = lei@example.test\n"+
		"[credential]\nhelper = store\n[http]\nextraHeader = Authorization: hunter2\n"+
		"[protocol \"file\"]\nallow = always\n")
	u.write(filepath.Join(u.home, ".git-credentials"), "https://lei:hunter2@example.test\n")
	u.write("README.md", "old\n")
	u.host("sh", "-ec", "git init -q -b main; git add .; git commit -qm first")
}

func TestGitInWorktreesAndSubmodules(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.repository()
		top, linked := u.workspace, filepath.Join(u.home, "linked")
		u.host("git", "worktree", "add", "-q", linked)
		u.host("sh", "-ec", `git submodule -q add "$PWD" sub; git commit -qm sub`)

		for workspace, gitDir := range map[string]string{linked: ".git", u.path("sub"): ".git/modules/sub"} {
			u.workspace = workspace
			u.write("README.md", "new\n")
			gitDir = filepath.Join(top, gitDir)
			config := u.read(gitDir + "/config")
			u.cli(shell(fmt.Sprintf(`git status --short; git diff; git commit -qam second
for path in .git %s/config %[1]s/hooks/pre-commit; do (echo >> $path) || echo kept; done
test ! -e %s/README.md`, gitDir, top))).
				succeeds(" M README.md\n", "-old\n+new\n")
			got := u.host("git", "log", "-1", "--format=%s %an %ce") + u.host("git", "status", "--short")
			if got != "second 李 Lei lei@example.test\n" {
				u.Errorf("%s: the host sees %q", workspace, got)
			}
			if u.read(gitDir+"/config") != config || u.read(gitDir+"/hooks/pre-commit") != "" ||
				strings.HasSuffix(u.read(".git"), "\n\n") {
				u.Errorf("%s: a protected file changed", workspace)
			}
		}

		// The same pointer as the linked worktree's, but nothing points back here.
		u.workspace = filepath.Join(u.home, "stranger")
		u.write(".git", u.read(filepath.Join(linked, ".git")))
		u.cli(fmt.Sprintf("import os; print(os.path.exists(%q))", filepath.Join(top, ".git"))).is("False\n")
	})
}

func TestHooksPathIsProtected(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.repository()
		const hook = "#!/bin/sh\necho checked\n"
		u.write("tools/hooks/pre-commit", hook)
		c := u.serve()
		const change = `open("tools/hooks/pre-commit", "a")`
		c.python(change).succeeds()
		u.host("git", "config", "core.hooksPath", "tools/hooks")
		c.python(change).fails("git on the host runs or obeys it")
		c.python(`import os; os.rename("tools", "moved")`).fails("cannot be moved or replaced")
		c.python(shell("git add .; git commit -qm hooks")).succeeds("checked")
	})
}

func TestWhatFailsOutsideTooIsNoDenial(t *testing.T) {
	u := newUser(t, "native")
	u.repository()
	u.write("README.md", "changed")
	c := u.serve()
	c.call("exec", args{"command": "git stash -q; git stash pop -q; git gc -q"}).succeeds().lacks("denied")
	c.call("exec", args{"command": "rm -rf .git/hooks; true"}).succeeds("denied")

	// npm starts so, with a cache folder that the host's /tmp has too.
	cache, err := os.MkdirTemp("/tmp", "cache")
	u.must(err)
	defer os.Remove(cache)
	c.call("exec", args{"command": "mkdir " + cache + "/v1 || mkdir -p " + cache + "/v1; exit 3"}).
		fails("No such file").lacks("access denied")

	u.needs("pytest")
	u.write("test_sum.py", "def test_sum(): assert 1 + 1 == 3")
	c = u.serve("--mode", "read-only")
	c.call("exec", args{"command": "git status; git diff --exit-code; python3 -m pytest -q"}).
		fails("1 failed").lacks("access denied")
	c.call("exec", args{"command": "git add . 2>/dev/null"}).fails("access denied")
}

func TestAnArchiveFromAnotherUserUnpacks(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.cli(shell("touch a; tar cf t.tar --owner=4321 --group=4321 a; rm a; tar xf t.tar; echo *")).
			succeeds("a t.tar\n")
	})
}

func TestAFailedCommandGetsAdviceThatApplies(t *testing.T) {
	u := newUser(t, "native")
	u.write("crlf.sh", "#!/bin/sh\r\necho hi\r\n")
	u.write(".env", "")
	c := u.serve("--hide", ".env", "--program-net=false", "--allow-net", "localhost:9", "--keep-home=false")
	for command, advice := range map[string]string{
		"./crlf.sh": "not CRLF", "./absent": "check the path", "ls -la": "separate words", "absent": "--with",
	} {
		c.call("exec", args{"argv": []string{command}}).fails(advice)
	}
	c.call("exec", args{"argv": []string{"sh", "-c", "absent"}}).fails("absent was not found")
	c.call("exec", args{"command": "cat .env"}).fails("the operator hid it")
	c.call("exec", args{"command": "echo a: Permission denied; false"}).fails().lacks("hid")
	for _, address := range []string{"localhost", "a.test"} {
		c.python(`import socket; socket.create_connection(("` + address + `", 9))`).
			fails("--program-net=false").lacks("add --allow-net")
	}
	c.call("python", args{"code": 5}).isRefused("must be a string").lacks("blank")
	c.python("import os, site; os.makedirs(site.getusersitepackages())").succeeds("installed in HOME are gone")
	c.python("pass").succeeds().lacks("HOME")
	u.cli("pass", "--hide", "*.{pem,key}").isRefused("give each pattern on its own")
}

func TestHide(t *testing.T) {
	onEachBackend(t, func(u *user) {
		secrets := []string{".env", "config/keys/id"}
		for _, name := range secrets {
			u.write(name, "hunter2")
		}
		const attempts = `import os, shutil
open("spare", "w").close()
for name, attempt in dict(
    read=lambda: open(".env").read(), read_below=lambda: open("config/keys/id").read(),
    link=lambda: (os.link(".env", "copy"), open("copy").read()),
    write=lambda: open(".env", "w"), add=lambda: open("config/keys/new", "w"),
    replace=lambda: os.replace("spare", ".env"),
    delete=lambda: os.remove(".env"), move=lambda: (os.rename("config", "open"), os.rename("open", "config")),
    delete_folder=lambda: shutil.rmtree("config/keys"),
).items():
    try:
        attempt()
        print(name, end=" ")
    except OSError:
        pass
print("done")`
		allRefused := func(r result) {
			u.Helper()
			r.succeeds("/.env: the operator hid it").expect(strings.HasPrefix(r.text, "done\n["), "only",
				[]string{"done"})
		}
		c := u.serve("--hide", ".env", "--hide", "config/keys")
		allRefused(c.python(attempts))
		c.python(`open(".env").read()`).fails("the operator hid it")
		c.call("python", args{"code": "1", "save_to": ".env"}).isRefused("the operator hid it")
		// An editor saves by replacing the file, which a waiting sandbox must not miss.
		u.must(os.Rename(u.write("edited", "hunter2"), u.path(".env")))
		allRefused(c.python(attempts))
		for _, name := range secrets {
			if u.read(name) != "hunter2" {
				u.Errorf("%s changed on the host", name)
			}
		}
		u.cli(attempts).is("read read_below link write add replace delete move delete_folder done\n")
	})
}

// venv makes the workspace's .venv, and returns its site-packages.
func (u *user) venv() string {
	u.host(systemPython, "-m", "venv", "--without-pip", ".venv")
	site, _ := filepath.Glob(u.path(".venv/lib/*/site-packages"))
	u.write(filepath.Join(site[0], "project.py"), "")
	return site[0]
}

func TestVenvIsUsedOnlyInside(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip", "numpy")
	site, mark := u.venv(), filepath.Join(u.home, "mark")
	u.write(filepath.Join(site, "start.pth"), fmt.Sprintf("import os; os.system('touch %s 2>/dev/null')\n", mark))
	u.env = append(u.env, "PATH="+u.path(".venv/bin")+":/usr/bin:/bin", "VIRTUAL_ENV="+u.path(".venv"))
	u.flags = append(u.flags, "--python", "python3")
	x := u.newIndex()
	x.wheel("app", "1.0", "numpy")
	x.wheel("numpy", "0.1")

	c := u.serve("--mode", "read-only")
	c.python("import project, sys; print(sys.prefix)\n" + shell("python -c 'import project'")).
		is(u.path(".venv") + "\n")
	// The .venv cannot see the interpreter's numpy, so the installer must not count on it.
	c.python("import project, numpy; print(numpy.version)\n"+shell("app"), "app").is("0.1\n1.0\n")

	// Nothing that the .venv names becomes readable.
	private := filepath.Join(u.home, "private")
	u.write(filepath.Join(private, "bin/python"), "#!/bin/sh\ntouch "+mark+"\n")
	look := fmt.Sprintf("import os; print(os.path.exists(%q))", private)
	u.write(filepath.Join(site, "wider.pth"), private+"\n")
	c.python(look).is("False\n")
	u.must(os.Rename(u.path(".venv"), u.path("real")))
	u.write(".venv/pyvenv.cfg", "home = "+private+"/bin\n")
	u.must(os.Symlink(filepath.Join(private, "bin"), u.path(".venv/bin")))
	c.python(look).succeeds("False\n", "[.venv was not used")

	if _, err := os.Stat(mark); err == nil {
		t.Fatal("something from the .venv ran on the host")
	}
	u.host(u.path("real/bin/python"), "-c", "1")
	if _, err := os.Stat(mark); err != nil {
		t.Error("running it on the host leaves no mark either")
	}
}

// The installer's sandbox does not mount the workspace, and still must not take its Python from there.
func TestWorkspaceOnPathIsNeverRun(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	u.newIndex().wheel("app", "1.0")
	mark := filepath.Join(u.home, "mark")
	u.workspace, u.home = filepath.Join(u.home, "work"), u.workspace // it sorts after the state folder
	u.write("bin/python3", "#!/bin/sh\ntouch "+mark+"\n")
	u.env = append(u.env, "PATH="+u.path("bin")+":/usr/bin:/bin")
	u.flags = append(u.flags, "--python", "python3", "--workspace", u.workspace, "--mode", "read-only")
	u.workspace = u.home
	u.cli("import app", "--with", "app").succeeds()
	if _, err := os.Stat(mark); err == nil {
		t.Error("the workspace's python3 ran on the host")
	}
}

func TestVenvThatDangles(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.venv()
		u.must(os.Remove(u.path(".venv/bin/python3")))
		u.must(os.Symlink(u.write(filepath.Join(u.home, "pythons/bin/python3"), ""), u.path(".venv/bin/python3")))
		list := func() string { return u.host("find", ".", "-printf", `%p %l %T@\n`) }
		before := list()
		r := u.cli(`import sys; print("ran", ".venv" in sys.prefix)`).succeeds("ran False\n")
		if list() != before || strings.Contains(r.text, "--read") != u.native() {
			u.Errorf("the .venv changed, or the note is wrong:\n%s", r.text)
		}
	})
}

func TestClientsWorkUnmodified(t *testing.T) {
	on(t, func(u *user) {
		u.needs("pip", "requests")
		u.repository()
		u.host("git", "update-server-info")
		x := &index{files: map[string][]byte{}}
		x.wheel("app", "1.0")
		mux := http.NewServeMux()
		mux.Handle("/", x)
		mux.Handle("/repo/", http.StripPrefix("/repo/", http.FileServer(http.Dir(u.path(".git")))))
		plain := httptest.NewServer(mux)
		defer plain.Close()
		secure, ca := u.secure(mux)
		tunnels := u.behindProxy(secure)
		const code = `import requests, subprocess, sys, tempfile, urllib.request
def works(*argv):
    return subprocess.run([*argv, tempfile.mkdtemp()], capture_output=True).returncode == 0
def fetches(get):
    try:
        return b"app-1.0" in get(url + "/simple/app/")
    except OSError:
        return False
for url in %s:
    print(fetches(lambda url: urllib.request.urlopen(url).read()), fetches(lambda url: requests.get(url).content),
          works(sys.executable, "-m", "pip", "download", "--retries=0", "-i", url + "/simple", "app", "-d"),
          works("git", "clone", url + "/repo"))`
		rules := []string{"--allow-net", plain.Listener.Addr().String(),
			"--allow-net", secure.Listener.Addr().String(), "--allow-net", company}
		urls := fmt.Sprintf("%q, %q, %q", plain.URL, secure.URL, "https://"+company)
		u.cli(fmt.Sprintf(code, urls), append(rules, "--ca-file", ca, "--timeout", "5m")...).
			is(strings.Repeat("True True True True\n", 3))
		if tunnels.Load() < 4 {
			u.Errorf("only %d connections went through the upstream proxy", tunnels.Load())
		}
		u.cli(fmt.Sprintf(code, fmt.Sprintf("[%q]", "https://"+company)), rules...).is("False False False False\n")
	}, "native", "docker")
}

// Node reads neither the system's certificates nor SSL_CERT_FILE.
func TestNodeTrustsTheCAFile(t *testing.T) {
	u := newUser(t, "native")
	u.env = append(u.env, "PATH="+testenv.Need(t, "NODE_BIN")+":/usr/bin:/bin")
	secure, ca := u.secure(http.NotFoundHandler())
	code := fmt.Sprintf("fetch(%q).then(r => console.log(r.status), e => console.log(e.cause.code))", secure.URL)
	for want, flags := range map[string][]string{"404": {"--ca-file", ca}, "UNABLE_TO_VERIFY": nil} {
		flags = append([]string{"--allow-net", secure.Listener.Addr().String()}, flags...)
		out, err := u.command("exec", append(flags, "--", "node", "-e", code)...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("got %q, %v; want %s", out, err, want)
		}
	}
}
