package plugin_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

const touch = "open('ran', 'w')"

var python = plugin.Call{Tool: "python"}

func TestBadArgumentsRunNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	for want, arguments := range map[string]object{
		"code is blank":              {"code": "\ufeff \r\n\t"},
		"code must be a string":      {"code": 1},
		`no argument "timeout"`:      {"timeout": 5},
		"must be positive":           {"timeout_ms": -5},
		"must be a number":           {"timeout_ms": "5s"},
		"with run_in_background":     {"timeout_ms": 5, "run_in_background": true},
		"must be given together":     {"sandbox_permissions": "danger-full-access"},
		"justification is blank":     {"sandbox_permissions": "danger-full-access", "justification": " "},
		"is not a mode":              {"sandbox_permissions": "root", "justification": "x"},
		"does not exist":             {"workdir": "absent"},
		"save_to must name a file":   {"save_to": "folder/"},
		"has a NUL":                  {"save_to": "a\x00b"},
		"must be a list of strings":  {"packages": "numpy"},
		"; timeout_ms must be posit": {"workdir": 1, "timeout_ms": -1},
	} {
		for name, value := range (object{"code": touch, "save_to": "new/saved.py"}) {
			if _, given := arguments[name]; !given {
				arguments[name] = value
			}
		}
		_, err := d.try(python, arguments)
		d.refuses(err, "invalid", want)
	}
	_, err := d.try(python, object{"code": touch, "timeout_ms": "5s"})
	if err == nil || err.Error() != "timeout_ms must be a number" {
		t.Errorf("one fault was told as %v", err)
	}
	_, err = d.try(plugin.Call{Tool: "bash"}, nil)
	d.refuses(err, "not_found", "the tools are python")
	d.untouched()

	d.do("python", object{"code": touch, "workdir": nil, "timeout_ms": nil})
	if _, err := os.Stat(d.path("ran")); err != nil {
		t.Fatal(err)
	}
}

func TestSourceLimit(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	code := "print('whole')\n#"
	code += strings.Repeat("x", 8<<20-len(code))
	if r := d.do("python", object{"code": code}); r.Text != "whole\n" {
		t.Errorf("at the limit: %.200s", r.Text)
	}
	for _, over := range []string{code + "x", strings.Repeat(code, 10)} {
		_, err := d.try(python, object{"code": over})
		d.refuses(err, "too_large", "8 MiB")
	}
}

func TestTimeoutIsCapped(t *testing.T) {
	t.Parallel()
	standard := newDesk(t, nil)
	set := newDesk(t, func(c *plugin.Config) { c.Policy.Timeout, c.Policy.MaxTimeout = 20*time.Second, 30*time.Second })
	for _, c := range []struct {
		desk  *desk
		asked any
		want  int
	}{
		{standard, nil, 60000}, {standard, 600000, 600000}, {standard, 600001, 600000}, {standard, 1e300, 600000},
		{set, nil, 20000}, {set, 40000, 30000},
	} {
		if r := c.desk.do("python", object{"code": "pass", "timeout_ms": c.asked}); r.TimeoutMs != c.want {
			t.Errorf("asked for %v, got %d, want %d", c.asked, r.TimeoutMs, c.want)
		}
	}
}

func TestSaveTo(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	if err := os.Mkdir(d.path("sub"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, operation := range []string{"create", "update"} {
		code := "# " + operation + "\r\nprint(len(open('a/b.py', 'rb').read()))"
		r := d.do("python", object{"code": code, "workdir": "sub", "save_to": "a/b.py"})
		saved, _ := os.ReadFile(d.path("sub/a/b.py"))
		want := fmt.Sprintf("%d\n[saved to %s]\n[changed: ", len(code), d.path("sub/a/b.py"))
		if string(saved) != code || r.Saved.Operation != operation || !strings.HasPrefix(r.Text, want) {
			t.Errorf("saved %q; %+v", saved, r)
		}
	}
}

func TestRefusedSaveRunsNothing(t *testing.T) {
	t.Parallel()
	d, outside := newDesk(t, nil), testenv.SharedDir(t)
	for _, path := range []string{filepath.Join(outside, "x.py"), "../x.py", ".git/hooks/x"} {
		_, err := d.try(python, object{"code": touch, "save_to": path})
		d.refuses(err, "denied", "nothing was run", "[sandbox: file access denied under workspace-write mode]")
	}
	d.untouched()

	d = newDesk(t, func(c *plugin.Config) { c.Policy.Mode = policy.ReadOnly })
	_, err := d.try(python, object{"code": "pass", "save_to": "x.py"})
	d.refuses(err, "denied", "under read-only mode")
	d.untouched()

	d = newDesk(t, func(c *plugin.Config) { c.Policy.Write = []string{outside} })
	r := d.do("python", object{"code": "pass", "save_to": filepath.Join(outside, "x.py")})
	if r.Saved.Operation != "create" {
		t.Errorf("with --write: %+v", r)
	}
}

func TestEscalation(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Mode, c.Policy.MaxMode = policy.ReadOnly, policy.WorkspaceWrite })
	var asked []plugin.Escalation
	yes, no := answering(nil, &asked), answering(errors.New("declined"), &asked)
	retry := func(mode string) object {
		return object{"code": touch, "save_to": "saved.py", "sandbox_permissions": mode, "justification": "to write"}
	}

	const hint = "escalation available"
	if r, _ := d.try(yes, object{"code": touch}); !strings.Contains(r.Text, hint) {
		t.Errorf("no hint in %q", r.Text)
	}
	if r := d.do("python", object{"code": touch}); strings.Contains(r.Text, hint) {
		t.Errorf("a hint with nobody to ask: %q", r.Text)
	}
	_, err := d.try(python, retry("workspace-write"))
	d.refuses(err, "denied", "nobody to ask")
	_, err = d.try(yes, retry("danger-full-access"))
	d.refuses(err, "denied", "above the ceiling")
	_, err = d.try(yes, retry("read-only"))
	d.refuses(err, "denied", "not wider")
	if len(asked) > 0 {
		t.Fatalf("a person was asked %+v", asked)
	}
	_, err = d.try(no, retry("workspace-write"))
	d.refuses(err, "denied", "declined")
	d.untouched()

	r, err := d.try(yes, retry("Workspace-Write"))
	want := plugin.Escalation{Mode: policy.WorkspaceWrite, Wider: true, Justification: "to write", Source: touch}
	if err != nil || *r.ExitCode != 0 || r.Sandbox.Mode != "workspace-write" || !reflect.DeepEqual(asked[1], want) {
		t.Fatalf("%v, %+v, after asking %+v", err, r, asked)
	}
	if r := d.do("python", object{"code": touch}); *r.ExitCode != 1 || r.Sandbox.Mode != "read-only" {
		t.Errorf("the approval outlived its call: %+v", r)
	}
}

func TestFullAccessNeedsTheHost(t *testing.T) {
	t.Parallel()
	var asked []plugin.Escalation
	outside := filepath.Join(testenv.SharedDir(t), "made")
	arguments := object{"code": fmt.Sprintf("open(%q, 'w')", outside), "sandbox_permissions": "danger-full-access",
		"justification": "x"}

	d := newDesk(t, func(c *plugin.Config) { c.Unconfined = nil })
	_, err := d.try(answering(nil, &asked), arguments)
	d.refuses(err, "denied", "above the ceiling")

	r, err := newDesk(t, nil).try(answering(nil, &asked), arguments)
	if _, absent := os.Stat(outside); err != nil || absent != nil || r.Sandbox.Enforcement != "none" {
		t.Fatalf("%v, %v, %+v", err, absent, r)
	}
}

func TestScopeIsLoweredToTheCeiling(t *testing.T) {
	t.Parallel()
	d, other := newDesk(t, func(c *plugin.Config) { c.Policy.MaxMode = policy.WorkspaceWrite }), testenv.SharedDir(t)
	call := scoped("python", plugin.Scope{Workspace: other, Mode: policy.DangerFullAccess})
	r, err := d.try(call, object{"code": fmt.Sprintf("%s; import os; print(os.getcwd(), os.path.exists(%q))", touch,
		d.workspace)})
	if err != nil || r.Sandbox.Mode != "workspace-write" || r.Stdout.Text != other+" False\n" ||
		!strings.Contains(r.Text, "was lowered to the ceiling") {
		t.Fatalf("%v, %+v", err, r)
	}
}

// A stoppable is a backend whose engine can be stopped.
type stoppable struct {
	backend.Backend
	stopped bool
}

var errStopped = errors.New("the engine is stopped")

func (s *stoppable) Check(context.Context, string) (backend.Info, error) {
	return backend.Info{}, errStopped
}

func (s *stoppable) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	if s.stopped {
		return nil, errStopped
	}
	return s.Backend.Start(ctx, spec)
}

func TestOnlyABackendThatNeverWorkedGivesWay(t *testing.T) {
	t.Parallel()
	engine := &stoppable{}
	d := newDesk(t, func(c *plugin.Config) { engine.Backend, c.Backend = c.Backend, engine })
	call := plugin.Call{Tool: "python", Caller: plugin.Caller{Scope: &plugin.Scope{
		Confine: func(_ context.Context, argv []string, _ policy.Mode) ([]string, error) { return argv, nil },
	}}}
	for _, engine.stopped = range []bool{true, false} {
		r, err := d.try(call, object{"code": "pass"})
		if err != nil || strings.Contains(r.Text, "only the host application's sandbox") != engine.stopped {
			t.Fatalf("stopped is %v: %+v, %v", engine.stopped, r, err)
		}
	}
	engine.stopped = true
	_, err := d.try(call, object{"code": touch})
	d.refuses(err, "unavailable", errStopped.Error())
	d.untouched()
}

func TestTextStaysUnderItsLimit(t *testing.T) {
	t.Parallel()
	r := newDesk(t, nil).do("python", object{"code": `
import os
os.write(1, b"\xff" * 200000)
os.write(2, "界".encode() * 200000)
def fail(n):
    try:
        open("/etc/" + "/".join(["界" * 80] * 10) + str(n), "w") if n < 0 else fail(n - 1)
    finally:
        open("/etc/" + "界" * 80 + str(n), "w")
fail(20)`})
	if len(r.Text) >= 48000 || !strings.HasSuffix(r.Text, "\n[exit code: 1]") ||
		!strings.Contains(r.Text, "\n[stderr]\n界") {
		t.Errorf("%d bytes, ending %q", len(r.Text), r.Text[len(r.Text)-300:])
	}
	if spilled, _ := os.ReadFile(r.Stdout.SpillPath); string(spilled) != strings.Repeat("\xff", 200000) {
		t.Errorf("the spill file has %d bytes, which are not the program's", len(spilled))
	}
}

func TestOutputLimits(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	const cut = "holds only the first 64MiB"
	for _, c := range []struct {
		size    int
		limit   string
		cutSaid bool
	}{{64 << 20, "", false}, {64<<20 + 1, "", true}, {1<<30 - 1, "", true}, {10 << 30, "output", true}} {
		r := d.do("python", object{"timeout_ms": 600000, "code": fmt.Sprintf(`
import sys
whole, rest = divmod(%d, 1 << 20)
for _ in range(whole):
    sys.stdout.buffer.write(b"x" * (1 << 20))
sys.stdout.buffer.write(b"x" * rest)`, c.size)})
		info, err := os.Stat(r.Stdout.SpillPath)
		if err != nil || info.Size() != 64<<20 || r.Limit != c.limit || strings.Contains(r.Text, cut) != c.cutSaid {
			t.Errorf("%d bytes: %v, %v, limit %q, text ends %q", c.size, info, err, r.Limit, r.Text[len(r.Text)-200:])
		}
	}
}
