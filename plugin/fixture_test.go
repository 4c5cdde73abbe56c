package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A desk is a session on the native backend, with a workspace of its own.
type desk struct {
	*testing.T
	*plugin.Session
	workspace string
}

func newDesk(t *testing.T, adjust func(*plugin.Config)) *desk {
	t.Helper()
	testenv.Backend(t, "native")
	options := native.Options{StateDir: testenv.SharedDir(t)}
	config := plugin.Config{Backend: native.New(options), Unconfined: native.Unconfined(options),
		StateDir: options.StateDir}
	config.Policy.Workspace = testenv.SharedDir(t)
	if adjust != nil {
		adjust(&config)
	}
	session, err := plugin.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return &desk{t, session, config.Policy.Workspace}
}

type object = map[string]any

type reply struct {
	Kind, JobID, Status, Signal, Limit string
	ExitCode                           *int
	TimeoutMs                          int
	Stdout, Stderr                     struct {
		Text, SpillPath string
		Truncated       bool
	}
	Saved   struct{ Path, Operation string }
	Sandbox struct{ Mode, Enforcement string }
	Text    string `json:"-"`
}

func (d *desk) try(call plugin.Call, arguments object) (r reply, err error) {
	if call.Arguments, err = json.Marshal(arguments); err != nil {
		return r, err
	}
	result, err := d.Call(d.Context(), call)
	if err != nil {
		return r, err
	}
	r.Text = result.Text
	return r, json.Unmarshal(result.JSON, &r)
}

func (d *desk) do(tool string, arguments object) reply {
	d.Helper()
	r, err := d.try(plugin.Call{Tool: tool}, arguments)
	if err != nil {
		d.Fatal(err)
	}
	return r
}

// refuses checks err's code and words.
func (d *desk) refuses(err error, code string, words ...string) {
	d.Helper()
	failure, ok := errors.AsType[*plugin.Error](err)
	if !ok || string(failure.Code) != code {
		d.Fatalf("got %#v (%v), want the code %s", err, err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			d.Errorf("%q does not say %q", err, word)
		}
	}
}

func (d *desk) path(name string) string { return filepath.Join(d.workspace, name) }

func (d *desk) untouched() {
	d.Helper()
	if entries, _ := os.ReadDir(d.workspace); len(entries) > 0 {
		d.Fatalf("the workspace holds %v", entries)
	}
}

func answering(err error, asked *[]plugin.Escalation) plugin.Call {
	approve := func(_ context.Context, e plugin.Escalation) error {
		*asked = append(*asked, e)
		return err
	}
	return plugin.Call{Tool: "python", Caller: plugin.Caller{Approve: approve}}
}
