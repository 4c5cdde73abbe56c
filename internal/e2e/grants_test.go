package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// approving makes the user say yes to every question, and returns the last that was put.
func (u *user) approving() *string {
	asked := new(string)
	u.person = func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		*asked = req.Params.Message
		return &mcp.ElicitResult{Action: "accept", Content: args{"approve": true}}, nil
	}
	return asked
}

var allowHint = regexp.MustCompile(`with allow: (\{.*\}) and a justification`)

// obey sends a call, and again with what each hint says, as a model would. It returns the last allow argument too.
func (c *client) obey(tool string, given args) (r result, allow string) {
	c.Helper()
	given = maps.Clone(given)
	for range 5 {
		r = c.call(tool, given)
		hint := allowHint.FindStringSubmatch(r.text)
		if hint == nil {
			break
		}
		allow, given["allow"], given["justification"] = hint[1], json.RawMessage(hint[1]), "the task needs it"
	}
	return r, allow
}

func (u *user) greeter() (address string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "hello")
	}))
	u.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func fetch(address string) string {
	return "import urllib.request; print(urllib.request.urlopen('http://" + address + "').read().decode())"
}

func TestAGrantsHintWorksAsWritten(t *testing.T) {
	onEachBackend(t, func(u *user) {
		asked, address, away := u.approving(), u.greeter(), testenv.SharedDir(u)
		u.repository()
		for _, name := range []string{"in put.txt", "log", "old/file", "real/data", "private"} {
			u.write(filepath.Join(away, name), name)
		}
		u.must(os.Symlink("real", away+"/link"))
		u.must(os.Symlink(away+"/real", u.path("planted")))
		u.write(".env", "API_KEY=hunter2\n")
		u.write(".claude/settings.json", "{}")
		c, names := u.serve(), strings.NewReplacer("AWAY", away, "HERE", u.workspace, "ADDRESS", address)
		for _, step := range []struct{ code, allow, warning string }{
			{`open("AWAY/in put.txt").read()`, `{"read":["AWAY/in put.txt"]}`, ""},
			{`open("AWAY/link/data").read()`, `{"read":["AWAY/link/data"]}`, `read "AWAY/real/data"`},
			{`open("planted/data").read()`, `{"read":["AWAY/real/data"]}`, ""},
			{`open("AWAY/log", "a").write("!")`, `{"write":["AWAY/log"]}`, ""},
			{`open("AWAY/real/new", "w")`, `{"write":["AWAY/real"]}`, ""},
			{`import os; os.remove("AWAY/old/file")`, "", ""},
			{fetch("ADDRESS"), `{"net":["ADDRESS"]}`, "MAY connect to ADDRESS"},
			{`open("AWAY/log").read(); ` + fetch("ADDRESS"), `{"net":["ADDRESS"],"read":["AWAY/log"]}`, ""},
			{`open(".mcp.json", "w").write("{}")`, `{"write":["HERE/.mcp.json"]}`, "can run outside the sandbox"},
			{`open(".env", "a").write("A=1")`, `{"write":["HERE/.env"]}`, "it holds secrets"},
			{shell("sed -i s/}/1}/ .claude/settings.json"), `{"write":["HERE/.claude"]}`, "can run outside"},
			{shell("git config core.editor vi"), "", "can run outside"},
			{shell("echo true > .git/hooks/pre-commit"), "", "can run outside"},
		} {
			if u.native() && strings.Contains(step.code, "os.remove") {
				continue // Under /tmp, Landlock refuses that before the guest can tell why.
			}
			// Each has what it was granted, and nothing more.
			code := names.Replace("import os; assert not os.path.exists('AWAY/private')\n" + step.code)
			r, allow := c.obey("python", args{"code": code})
			if r.ExitCode == nil || *r.ExitCode != 0 || allow == "" ||
				step.allow != "" && allow != names.Replace(step.allow) ||
				!strings.Contains(*asked, names.Replace(step.warning)) {
				u.Errorf("%s\nwith %s, after\n%s\ngave %s", step.code, allow, *asked, r.text)
			}
		}
		got := u.read(away+"/log") + u.read(".mcp.json") + u.read(".env") + u.read(".claude/settings.json")
		if got != "log!{}API_KEY=hunter2\nA=1{1}" || u.host("git", "config", "core.editor") != "vi\n" {
			u.Errorf("the host has %q", got)
		}
		// A grant lasts for one call.
		c.python(names.Replace(`open("AWAY/log")`)).fails()
		c.python(fetch(address)).fails("denied")
		c.python(`print(open(".env").read())`).succeeds().lacks("hunter2")
		c.call("exec", args{"command": "cat .env", "allow": args{"read": []string{".env"}}, "justification": "why"}).
			succeeds("hunter2")
	})
}

func TestAGrantUnderReadOnlyOpensNothingElse(t *testing.T) {
	onEachBackend(t, func(u *user) {
		asked := u.approving()
		u.repository()
		u.write("out/kept", "old")
		c := u.serve("--mode", "read-only")
		r, allow := c.obey("exec", args{"command": "echo new > out/new"})
		if r.succeeds("out/new"); allow != fmt.Sprintf(`{"write":[%q]}`, u.path("out")) ||
			u.read("out/new") != "new\n" {
			u.Errorf("%s gave %s", allow, r.text)
		}
		with := func(command string, write ...string) result {
			return c.call("exec", args{"command": command, "allow": args{"write": write}, "justification": "why"})
		}
		with("touch out/a ~/left; touch beside", "out").fails("beside", "read-only mode")
		with("test ! -e ~/left && echo new > out/kept", "out/kept").succeeds()
		with("touch .mcp.json", ".").fails("protected")
		with("git commit -q --allow-empty -m second && touch .git/hooks/pre-commit", ".git").fails("protected")
		if with("touch .git/hooks/pre-commit", ".git/hooks").succeeds(); !strings.Contains(*asked, "can run outside") {
			u.Errorf("the question was %s", *asked)
		}
		r, _ = c.obey("python", args{"code": "1", "save_to": "out/saved.py"})
		r.succeeds("saved to")
		if !strings.Contains(u.host("git", "log", "--format=%s"), "second") || u.read("out/kept") != "new\n" {
			u.Error("a granted change was lost")
		}
	})
}

func TestWhatNoGrantCanAdd(t *testing.T) {
	u := newUser(t, "native")
	asked, address, away := u.approving(), u.greeter(), testenv.SharedDir(u)
	hidden := u.write(filepath.Join(away, "keys/id"), "hunter2 hunter2")
	open := u.write(filepath.Join(away, "open"), "hunter2 hunter2")
	u.must(os.Symlink(away, u.path("planted")))
	c := u.serve("--hide", filepath.Dir(hidden), "--deny-net", address)
	with := func(c *client, code, kind, value string) result {
		return c.call("python", args{"code": code, "allow": args{kind: []string{value}}, "justification": "why"})
	}
	with(c, "1", "read", hidden).isRefused("hidden by --hide")
	with(c, "1", "write", filepath.Join(u.state(), "packages")).isRefused("glovebox's own")
	with(c, "1", "read", "planted/open").isRefused("programs can redirect", "if you mean "+open)
	with(c, "1", "read", "/").isRefused("would undo the sandbox")
	with(c, "1", "write", away+"/absent").isRefused("name the folder")
	with(c, "1", "net", "https://a.test/").isRefused("not a URL")
	c.call("python", args{"code": "1", "allow": args{"read": []string{open}}}).isRefused("justification")
	c.call("python", args{"code": "1", "allow": args{"hosts": []string{"a"}}, "justification": "a"}).isRefused("hosts")
	with(c, "open('still writable', 'w')", "read", ".").succeeds()
	for flag, reason := range map[string]string{
		"--max-mode=workspace-write": "--max-mode", "--program-net=false": "=false",
	} {
		limited := u.serve(flag)
		limited.python(fetch(address)).fails().lacks("allow:")
		with(limited, "1", "net", address).isRefused(reason)
	}
	u.write("requirements.txt", "-r "+open)
	with(u.serve("--project"), "1", "read", open).isRefused("outside the workspace").lacks("hunter2")
	if *asked != "" {
		t.Errorf("a person was asked: %s", *asked)
	}

	read := func(path string) string { return fmt.Sprintf("print(open(%q).read())", path) }
	c.python(read(hidden)).fails().lacks("allow:")
	with(c, read(hidden), "read", away).fails("hid it").lacks("hunter2")
	with(c, read(open), "read", away).succeeds("hunter2")
	with(c, fetch(address), "net", address).fails("--deny-net").lacks("allow:")

	u.person = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	with(u.serve(), read(open), "read", open).isRefused("not approved").lacks("hunter2")
	u.person = nil
	c = u.serve()
	c.python(read(open)).fails().lacks("allow:")
	with(c, read(open), "read", open).isRefused("nobody to ask")
}

func TestAnApprovalIsForThePathShown(t *testing.T) {
	u := newUser(t, "native")
	away := testenv.SharedDir(u)
	link := filepath.Join(away, "link")
	u.must(os.Symlink(u.write(filepath.Join(away, "shown"), ""), link))
	u.person = func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		_ = os.Remove(link)
		err := os.Symlink(u.write(filepath.Join(away, "other"), "hunter2"), link)
		return &mcp.ElicitResult{Action: "accept", Content: args{"approve": true}}, err
	}
	call := args{"argv": []string{"cat", link}, "allow": args{"read": []string{link}}, "justification": "a"}
	u.serve().call("exec", call).isRefused("for another call").lacks("hunter2")
}
