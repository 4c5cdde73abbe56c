package plugin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func TestBadCommandsRunNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	for want, arguments := range map[string]object{
		"not both":             {"command": "touch ran", "argv": []string{"touch", "ran"}},
		"command is blank":     {"command": " ", "argv": []string{}},
		"argv has a NUL":       {"argv": []string{"touch", "ran", "a\x00b"}},
		"command has a NUL":    {"command": "touch ran\x00"},
		"must start with":      {"argv": []string{"", "ran"}},
		`no argument "code"`:   {"command": "touch ran", "code": "1"},
		"a list of strings":    {"argv": "touch ran"},
		"stdin must be a stri": {"command": "touch ran", "stdin": 1},
	} {
		_, err := d.try(plugin.Call{Tool: "exec"}, arguments)
		d.refuses(err, "invalid", want)
	}
	for want, arguments := range map[string]object{
		"128 KiB":     {"command": "touch ran #" + strings.Repeat("x", 128<<10)},
		"10000":       {"argv": make([]string, 10001)},
		"128 folders": {"command": "touch ran", "workdir": strings.Repeat("a/", 200)},
	} {
		_, err := d.try(plugin.Call{Tool: "exec"}, arguments)
		d.refuses(err, "too_large", want)
	}
	_, err := d.try(python, object{"code": touch, "save_to": strings.Repeat("a/", 20000) + "x.py"})
	d.refuses(err, "too_large", "save_to", "4096 bytes")
	d.untouched()

	d.do("exec", object{
		"command": "touch ran", "argv": []string{}, "stdin": "", "workdir": "", "timeout_ms": 0, "packages": []string{},
		"sandbox_permissions": "", "justification": "",
	})
	d.awaitFile("ran")
}

func TestACommandIsShownAsItWillRun(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Mode = policy.ReadOnly })
	var asked []plugin.Escalation
	call := answering(nil, &asked)
	call.Tool = "exec"
	r, err := d.try(call, object{
		"argv": []string{"touch", "it's; one"}, "sandbox_permissions": "workspace-write", "justification": "x",
	})
	if err != nil || asked[0].Source != `touch 'it'\''s; one'` || !asked[0].IsCommand {
		t.Fatalf("%v, after asking %+v", err, asked)
	}
	if d.awaitFile("it's; one"); r.Text == "" || !strings.HasPrefix(r.Text, "(exec completed with no output)") {
		t.Error(r.Text)
	}
}

func TestAToolOutsideTheSandboxNamesItsRead(t *testing.T) {
	bin := testenv.SharedDir(t)
	if err := os.WriteFile(filepath.Join(bin, "my-tool"), []byte("#!/bin/sh\necho found"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+bin)
	for _, arguments := range []object{{"command": "my-tool"}, {"argv": []string{filepath.Join(bin, "my-tool")}}} {
		if r := newDesk(t, nil).do("exec", arguments); *r.ExitCode != 127 || !strings.Contains(r.Text, "--read "+bin) {
			t.Errorf("hidden: %s", r.Text)
		}
		tenant := newDesk(t, func(c *plugin.Config) { c.Tenant = "alice" })
		if r := tenant.do("exec", arguments); strings.Contains(r.Text, "--read") {
			t.Errorf("a tenant learnt what the host has: %s", r.Text)
		}
		shown := newDesk(t, func(c *plugin.Config) { c.Policy.Read = []string{bin} })
		if r := shown.do("exec", arguments); r.Text != "found\n" {
			t.Errorf("shown: %s", r.Text)
		}
	}
}

func TestOnlyTheChosenToolsAreOffered(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) {
		c.Tools = []string{"exec", "job_list"}
		c.Tenant = "nothing-may-start"
		c.Backend = nowhere{}
	})
	if tools := d.Tools("", false); len(tools) != 2 || tools[0].Name != "exec" {
		t.Errorf("got %+v", tools)
	}
	_, err := d.try(python, object{"code": touch})
	d.refuses(err, "not_found", "the tools are exec, job_list")
}

// nowhere panics if it is used.
type nowhere struct{ backend.Backend }

// An awkward backend cannot be compared, and its sandboxes fail to close.
type awkward struct {
	backend.Backend
	_ []int
}

type unclosable struct{ backend.Process }

func (a awkward) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	process, err := a.Backend.Start(ctx, spec)
	return unclosable{process}, err
}

func (u unclosable) Close() error { return errors.Join(u.Process.Close(), errors.New("it is stuck")) }

func TestAwkwardUsesOfTheGoAPI(t *testing.T) {
	var logged, stdout bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	d := newDesk(t, func(c *plugin.Config) { c.Backend = awkward{Backend: c.Backend} })
	program := plugin.PythonArgs{Code: "import sys; print(1); print(2, file=sys.stderr)"}
	result, err := d.Python(t.Context(), plugin.Caller{Console: &plugin.Console{Stdout: &stdout}}, program)
	if err != nil || stdout.String() != "1\n" || result.Value.Stderr.Text != "2\n" {
		t.Fatalf("%v, %q, %+v", err, stdout.String(), result)
	}
	if _ = d.Close(); !strings.Contains(logged.String(), "it is stuck") {
		t.Errorf("the log says %q", logged.String())
	}
}

func TestJobsCanBeAwaitedRereadAndSignalled(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	command := `trap 'echo bye; exit 3' TERM; echo listening on 80; sleep 300 & wait`
	id := d.do("exec", object{"command": command, "run_in_background": true}).JobID
	for _, step := range []struct {
		tool      string
		arguments object
		want      string
	}{
		{"job_output", object{"until": `^listening on \d+$`}, "listening on 80\n[status: running]"},
		{"job_output", object{"until": "listening", "timeout_ms": 1}, "(no new output)\n[no output matched until]"},
		{"job_kill", object{"signal": "SIGTERM"}, fmt.Sprintf("exec-1 [completed] %s", command)},
		{"job_output", object{"from_start": true}, "listening on 80\nbye\n[status: completed]\n[exit code: 3]"},
	} {
		step.arguments["job_id"] = id
		if r := d.do(step.tool, step.arguments); !strings.HasPrefix(r.Text, step.want) {
			t.Errorf("%s %v: %q", step.tool, step.arguments, r.Text)
		}
	}
	_, err := d.try(plugin.Call{Tool: "job_output"}, object{"job_id": id, "until": "(?=x)"})
	d.refuses(err, "invalid", "until is not a regular expression")
	_, err = d.try(plugin.Call{Tool: "job_kill"}, object{"job_id": id, "signal": "SIGHUP"})
	d.refuses(err, "invalid", "SIGINT or SIGTERM")
}
