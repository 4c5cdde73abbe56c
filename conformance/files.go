package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/policy"
)

// repository makes the least that git takes for a repository.
func (c *testCase) repository() {
	c.write(".git/HEAD", "ref: refs/heads/main\n")
	c.write(".git/config", "[core]\n\trepositoryformatversion = 0\n"+
		"[user]\n\tname = Test\n\temail = test@example.com\n")
	for _, dir := range []string{"hooks", "objects/info", "refs/heads"} {
		c.must(os.MkdirAll(filepath.Join(c.workspace, ".git", dir), 0o755))
	}
	c.own(c.workspace, ordinaryUser)
}

func init() { addCases(fileCases) }

var fileCases = cases{
	"the workspace is writable only under workspace-write": func(c *testCase) {
		c.write("old", "kept")
		c.policy.Mode = policy.ReadOnly
		if got := c.denied(`print(open("old").read()); open("new", "w")`, "workspace-write"); got != "kept" {
			c.Fatalf("the program read %q", got)
		}
		c.denied(`import os; os.remove("old")`, "workspace-write")

		c.policy.Mode = policy.WorkspaceWrite
		c.ok(`import os; open("new", "w").write("made"); os.remove("old")`)
		if c.read("new") != "made" || c.read("old") != "" {
			c.Fatal("the changes did not reach the host")
		}
		owner := fileowner.For(filepath.Join(c.workspace, "new"))
		if want := fileowner.For(c.workspace); owner != want {
			c.Fatalf("the file belongs to %v, want %v", owner, want)
		}
	},
	"other folders need --read or --write": func(c *testCase) {
		secret := c.write("../other/secret", "s3cret")
		c.must(os.Symlink(secret, filepath.Join(c.workspace, "link")))
		read := fmt.Sprintf("print(open(%q).read())", secret)
		write := fmt.Sprintf("open(%q, 'a').write('!')", secret)
		c.denied(read, "outside the workspace")
		c.denied(write, "outside the workspace")
		c.denied("open('link').read()", "outside the workspace")

		c.policy.Read = []string{filepath.Dir(secret)}
		if got := c.denied(read+"\n"+write, "read-only"); got != "s3cret" {
			c.Fatalf("the program read %q", got)
		}

		c.policy.Read, c.policy.Write = nil, c.policy.Read
		c.ok(write)
		if got := c.read("../other/secret"); got != "s3cret!" {
			c.Fatalf("the file holds %q", got)
		}
	},
	"the system is read-only": func(c *testCase) {
		c.denied(`import os; open(os.path.dirname(os.__file__) + "/planted.py", "w")`, "outside the workspace")
	},
	"ordinary file errors are no denial": func(c *testCase) {
		for _, code := range []string{
			`open("absent/file")`,
			`import os; os.close(os.open("locked", os.O_CREAT, 0)); open("locked")`,
		} {
			r := c.run(code)
			c.expect(r, r.exited(1) && !r.Sandbox.Denied, "a plain failure")
		}
	},
	"a workspace may have any name": func(c *testCase) {
		c.useWorkspace(`a b,c:d\数据$(HOME)"`)
		c.write("here", "found")
		c.prints(`import os; print(open("here").read(), os.getcwd())`, "found "+c.workspace)
		if entries, _ := os.ReadDir(c.root); len(entries) != 3 {
			c.Fatalf("want two workspaces and the state folder; got %v", entries)
		}
	},
	"workdir makes nothing more writable": func(c *testCase) {
		for workdir, want := range map[string]string{"/": "/", "..": c.root} {
			r := c.call(args{"workdir": workdir, "code": fmt.Sprintf(`
import contextlib, os
with contextlib.suppress(OSError):
    open(%q, "w").close()
print(os.getcwd())`, filepath.Join(c.root, "escaped"))})
			c.expect(r, r.exited(0) && r.Stdout.Text == want+"\n", "a run in "+workdir)
		}
		if _, err := os.Stat(filepath.Join(c.root, "escaped")); err == nil {
			c.Fatal("the program wrote outside the workspace")
		}
	},
	"git works, and its hooks and config are protected": func(c *testCase) {
		c.repository()
		config := c.read(".git/config")
		code, want := `open(".git/description", "w").write("the rest of .git is writable")`, ""
		if c.has["git"] {
			c.write("file", "text")
			code += `
import os
os.system("git status --porcelain && git add file && git commit -qm first && git log --format=%s,%an")`
			want = "?? file\nfirst,Test"
		}
		c.prints(code, want)
		c.denied(`open(".git/hooks/pre-commit", "w")`, "protected")
		c.denied(`open(".git/config", "a").write("[core]")`, "protected")
		c.denied(`import os; open("new", "w").write("[core]\npager = x"); os.replace("new", ".git/config")`, "obeys it")
		c.denied(`import os; os.rename(".git", "moved")`, "cannot be moved")
		if c.read(".git/config") != config {
			c.Fatal("the config changed")
		}
	},
	"a repository made by one call is protected from the next": func(c *testCase) {
		c.ok("pass")
		c.repository()
		c.denied(`open(".git/hooks/pre-commit", "w")`, "protected")
	},
	"hidden paths cannot be read, replaced or deleted": func(c *testCase) {
		c.write("conf/.env", "PORT=1")
		c.write("keys/id", "KEY")
		c.prints(`print(open("conf/.env").read(), open("keys/id").read())`, "PORT=1 KEY")
		c.policy.Hide = []string{"conf/.env", "keys"}
		if !c.Mounts {
			c.refused("--hide")
			return
		}
		c.denied(`open("conf/.env").read()`, "--hide")
		c.denied(`open("keys/id").read()`, "--hide")
		c.ok(refusals + `
import os, shutil
open("conf/beside", "w").close()
refused(open, "conf/.env", "w")
refused(os.remove, "conf/.env")
refused(os.chmod, "conf/.env", 0o666)
refused(os.replace, "conf/beside", "conf/.env")
refused(os.rename, "conf", "moved")
refused(os.link, "conf/.env", "conf/link")
refused(open, "keys/new", "w")
refused(shutil.rmtree, "keys")
refused(os.rename, "keys", "moved")`)
		if c.read("conf/.env") != "PORT=1" || c.read("keys/id") != "KEY" {
			c.Fatal("a hidden file changed")
		}
	},
	"later programs can read a spill file, and no other state": func(c *testCase) {
		c.config.ShareOutputs = true
		if c.Mounts {
			c.config.StateDir = filepath.Join(c.workspace, "state")
		}
		session := c.newSession()
		private := filepath.Join(c.config.StateDir, "private")
		c.must(os.WriteFile(private, nil, 0o644))
		run := func(code string) result { return c.callTool(session, "python", args{"code": code}) }
		spill := run("print('x' * 99999)").Stdout.SpillPath
		r := run(fmt.Sprintf("print(len(open(%q).read())); open(%q)", spill, private))
		c.expect(r, strings.HasPrefix(r.Text, "100000\n") && r.exited(1) && r.Sandbox.Denied, "the spill file alone")
	},
}
