//go:build linux

package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// flagHint matches advice to use a flag, with its value as a shell would take it.
var flagHint = regexp.MustCompile(`\b(?:add|with|set) (--[a-z-]+(?: \+?(?:'[^']*'|[^\s\];)]+))?)`)

// obeyFlags runs a program, and again with the flag that each hint names, pasted into a shell.
func (u *user) obeyFlags(code string, flags ...string) (r result, added string) {
	for range 5 {
		cmd := u.command("python", slices.Concat(flags, []string{"-c", code})...)
		cmd.Args = append([]string{"sh", "-c", `shift; "$0" python ` + added + ` "$@"`}, cmd.Args...)
		cmd.Path, cmd.Err = exec.LookPath("sh")
		r = u.outcome(cmd)
		hint := flagHint.FindStringSubmatch(r.text)
		if hint == nil {
			break
		}
		added += " " + hint[1]
	}
	return r, added
}

func TestAFlagInAHintWorksAsWritten(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	x.wheel("app", "1.0", "lib")
	x.wheel("lib", "1.0")
	x.source("unbuilt", "")
	u.workspace = filepath.Join(u.workspace, "my project")
	u.write(".env", "API_KEY=hunter2\n")
	u.write(".claude/settings.json", "")
	port := strings.TrimPrefix(u.greeter(), "127.0.0.1:")
	for _, c := range []struct {
		code  string
		flags []string
	}{
		{code: "import app"},
		{code: "import unbuilt"},
		{"import app", []string{"--allow-package", "other"}},
		{code: fetch("127.0.0.1:" + port)},
		{code: "import socket; socket.create_connection(('localhost', " + port + "))"},
		{code: "assert 'hunter2' in open('.env').read()"},
		{code: "open('.claude/settings.json', 'w')"},
	} {
		if r, added := u.obeyFlags(c.code, c.flags...); *r.ExitCode != 0 || added == "" {
			t.Errorf("%s\nwith%s gave %s", c.code, added, r.text)
		}
	}
}

func TestAnArgumentInAHintWorksAsWritten(t *testing.T) {
	u := newUser(t, "native")
	u.needs("pip")
	u.newIndex().wheel("app", "1.0")
	u.approving()
	c := u.serve("--mode", "read-only")
	hinted := func(r result, pattern string) string {
		t.Helper()
		found := regexp.MustCompile(pattern).FindStringSubmatch(r.text)
		if found == nil {
			t.Fatalf("no hint like %s in:\n%s", pattern, r.text)
		}
		return found[1]
	}
	for _, tool := range []string{"python", "repl"} {
		list := hinted(c.call(tool, args{"code": "import app"}), `call again with packages: (\[.*\])\]`)
		c.call(tool, args{"code": "import app", "packages": json.RawMessage(list)}).succeeds()
	}

	// An interpreter cannot be given more, so its hints name the tool that can.
	const write = "open('made', 'w')"
	denied := c.call("repl", args{"code": write})
	tool := hinted(denied, `to the (\w+) tool with allow`)
	allow := json.RawMessage(hinted(denied, allowHint.String()))
	c.call(tool, args{"code": write, "allow": allow, "justification": "why"}).succeeds()
	wider := hinted(denied, `(?s)with allow.* tool with (\w+) \(the narrowest mode`)
	c.call(tool, args{"code": write, wider: "workspace-write", "justification": "why"}).succeeds()

	job := hinted(c.call("python", args{"code": write, "run_in_background": true}), `job (\S+)`)
	allow = json.RawMessage(hinted(c.call("job_output", args{"job_id": job, "wait": true}), allowHint.String()))
	c.call("python", args{"code": write, "allow": allow, "justification": "why"}).succeeds()
}
