package plugin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// cell runs a cell, and checks that its text has each of wanted.
func (d *desk) cell(scope *plugin.Scope, arguments object, wanted ...string) *plugin.Cell {
	d.Helper()
	text, _ := json.Marshal(arguments)
	answer, err := d.Call(d.Context(), plugin.Call{Tool: "repl", Arguments: text, Caller: plugin.Caller{Scope: scope}})
	if err != nil {
		d.Fatal(err)
	}
	for _, want := range wanted {
		if !strings.Contains(answer.Text, want) {
			d.Errorf("%v: want %q in:\n%s", arguments, want, answer.Text)
		}
	}
	return answer.Value.(*plugin.Cell)
}

func code(source string) object { return object{"code": source} }

func TestAnInterpreterKeepsItsState(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	first := d.cell(nil, code("def half(n):\n    return n / 0\ntotal = 41"), "started a new interpreter")
	failed := d.cell(nil, code("half(total)"), "    half(total)\n", "    return n / 0\n", "[exit code: 1]")
	if !first.Repl.Fresh || failed.Repl.Fresh || !failed.Repl.Alive ||
		strings.Contains(failed.Stderr.Text, "<string>") {
		t.Errorf("%+v, then %+v", first, failed)
	}
	d.cell(nil, code("import asyncio, decimal\ndecimal.getcontext().prec = 5\nawait asyncio.sleep(0)"))
	for source, want := range map[string]string{
		"decimal.getcontext().prec": "5\n",
		"total + 1":                 "42\n",
		"total + 1;":                "",
		"import asyncio\nawait asyncio.sleep(0, 'woken')":                             "'woken'\n",
		"import os\nif os.fork(): os.wait(); print('parent')":                         "parent\n",
		"import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 7))\nawait task": "7\n",
		"raise SystemExit": "",
	} {
		if got := d.cell(nil, code(source)); got.Stdout.Text != want || *got.ExitCode != 0 || !got.Repl.Alive {
			t.Errorf("%s: %+v", source, got)
		}
	}
	d.cell(nil, object{"code": "total", "name": "other"}, "NameError")
	d.cell(&plugin.Scope{Owner: "another"}, code("total"), "NameError")
	d.cell(nil, object{"code": "total", "reset": true}, "NameError", "gone, because it was reset")
}

func TestAnInterpreterTellsWhenItsStateIsLost(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	d.cell(nil, code("import os, signal, threading\ntotal = 41"))
	const loop = "try:\n    while True: os.sched_yield()\nfinally:\n    open('tidied', 'w').close()"
	if got := d.cell(nil, object{"code": loop, "timeout_ms": 1500}, "variables are kept", "+tidied"); !got.TimedOut {
		t.Errorf("%+v", got)
	}
	d.cell(nil, object{"code": "while True: pass", "timeout_ms": 1}, "variables are kept")
	d.cell(nil, code("raise SystemExit(3)"), "SystemExit: 3")
	d.cell(nil, code("total + 1"), "42")

	const deaf = "signal.signal(signal.SIGINT, signal.SIG_IGN)"
	d.cell(nil, code(deaf))
	if got := d.cell(nil, object{"code": loop, "timeout_ms": 50}, "gone, because it ignored"); got.Repl.Alive {
		t.Errorf("%+v", got)
	}
	d.cell(nil, code("import os; os._exit(3)"), "earlier variables are gone", "because it exited with 3")

	scope := &plugin.Scope{Owner: "a", Mode: policy.WorkspaceWrite}
	d.cell(scope, code("total = 41"))
	_, err := d.try(scoped("job_list", plugin.Scope{Owner: "a", Mode: policy.ReadOnly}), nil)
	if err != nil {
		t.Fatal(err)
	}
	d.cell(scope, code("total"), "NameError", "mode changed from workspace-write to read-only")
}

func TestEachCellHasItsOwnChanges(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	d.cell(nil, code("log = open('log', 'w', buffering=1); log.write('one\\n')"), "[changed: +log;")
	second := d.cell(nil, code("log.write('two\\n'); open('new', 'w').close()"), "~log", "+new")
	d.do("undo", object{"run_id": second.RunID})
	if text, _ := os.ReadFile(d.path("log")); string(text) != "one\n" {
		t.Errorf("after the undo, the log holds %q", text)
	}
	if quiet := d.cell(nil, code("1")); quiet.Changes == nil || len(quiet.Changes) > 0 {
		t.Errorf("%+v", quiet)
	}
}

func TestWhatRunsBetweenCellsIsWatched(t *testing.T) {
	t.Parallel()
	var clients, audited atomic.Int64
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { clients.Add(1) }))
	origin.Start()
	defer origin.Close()
	rule, _ := policy.ParseRule(origin.Listener.Addr().String())
	d := newDesk(t, func(c *plugin.Config) {
		c.Policy.Network.Allow = []policy.Rule{rule}
		c.Observe = func(e plugin.Event) {
			if e.Outcome != nil && e.Outcome.Status == "between_calls" && len(e.Network) > 0 {
				audited.Add(1)
			}
		}
	})
	d.repository("[core]\nhooksPath = .githooks\n")
	d.cell(nil, code(fmt.Sprintf(`
import os, threading, time, urllib.request
def later():
    while not os.path.exists("go"):
        time.sleep(0.01)
    os.system("mkdir .githooks 2>/dev/null")
    open("made", "w").close()
    print("meanwhile")
    urllib.request.urlopen(%q)
threading.Thread(target=later).start()`, origin.URL)))
	put(t, d.path("go"), "")
	testenv.Await(t, "the thread's request", func() bool { return clients.Load() > 0 })
	got := d.cell(nil, code("print('next')"), "meanwhile\nnext\n", "between calls, changed: ", "+made")
	if _, err := os.Stat(d.path(".githooks")); err == nil || !got.Sandbox.Denied || audited.Load() != 1 {
		t.Errorf("%v, %d audit lines, %+v", err, audited.Load(), got)
	}
}

func TestInterpretersAreLimited(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	for _, name := range []string{"a", "b", "c", "d"} {
		d.cell(nil, object{"code": "1", "name": name})
	}
	_, err := d.try(plugin.Call{Tool: "repl"}, code("1"))
	d.refuses(err, "busy", `["a" "b" "c" "d"]`)
	d.cell(nil, object{"code": "import os; os._exit(0)", "name": "d"})
	d.cell(nil, code("1"))
	_, err = d.try(plugin.Call{Tool: "repl"}, object{"code": "1", "name": "a\n[exit code: 0]"})
	d.refuses(err, "invalid", "one line")
}
