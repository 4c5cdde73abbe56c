package plugin_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin"
)

func (d *desk) notes(call plugin.Call, code string) []string {
	d.Helper()
	call.Arguments, _ = json.Marshal(object{"code": code})
	if call.Tool == "exec" {
		call.Arguments, _ = json.Marshal(object{"command": code})
	}
	result, err := d.Call(d.Context(), call)
	if err != nil {
		d.Fatal(err)
	}
	var value struct{ Notes []string }
	if err := json.Unmarshal(result.JSON, &value); err != nil {
		d.Fatal(err)
	}
	return value.Notes
}

func TestNotebookHabits(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	// This stands in for plotly, whose figures call the show of this module.
	if err := os.MkdirAll(d.path("plotly/io"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(d.path("plotly/io/_renderers.py"), []byte("def show(): pass"), 0o644); err != nil {
		t.Fatal(err)
	}
	for code, want := range map[string]string{
		"x = 1\r\nprint(x)\r\nx + 1  # the sum\r\n\r\n":  "print() it, or use repl",
		"sorted(\n    [2, 1]\n)":                         "print() it",
		"```python\nprint(1)\n```":                       "without the ```",
		"import os\n!pip install httpx":                  "in packages",
		"!ls":                                            "use exec",
		"%matplotlib inline":                             "no % magics",
		"import asyncio\nawait asyncio.sleep(0)":         "asyncio.run",
		"print(df)":                                      "earlier call",
		"open('/tmp/from-an-earlier-call.csv')":          "/tmp is empty",
		"from plotly.io._renderers import show\nshow(1)": "write_html",

		"print(1)":                     "",
		"def f(): print(1)\nf()":       "",
		"x = \\\n1":                    "",
		"x = '''\ny\n'''":              "",
		"open('made', 'w').truncate()": "",
		"open('missing')":              "",
		"1 +":                          "",
	} {
		notes := d.notes(plugin.Call{Tool: "python"}, code)
		if len(notes) != min(len(want), 1) || !strings.Contains(strings.Join(notes, ""), want) {
			t.Errorf("%q has the notes %q; want %q", code, notes, want)
		}
	}
	if notes := d.notes(plugin.Call{Tool: "repl"}, "%pip install httpx"); !strings.Contains(notes[1], "in packages") {
		t.Errorf("a cell has the notes %q", notes)
	}
	for _, code := range []string{"1 + 1", "df"} {
		console := plugin.Call{Tool: "python", Caller: plugin.Caller{Console: &plugin.Console{}}}
		if notes := d.notes(console, code); len(notes) > 0 {
			t.Errorf("a person is told %q", notes)
		}
	}

	alone := newDesk(t, func(c *plugin.Config) { c.Tools = []string{"python"} })
	if notes := alone.notes(plugin.Call{Tool: "python"}, "df"); len(notes) != 1 || strings.Contains(notes[0], "repl") {
		t.Errorf("with no repl, the notes are %q", notes)
	}
}

func TestShellHabits(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	notes := d.notes(plugin.Call{Tool: "exec"}, "sleep 60 &")
	if len(notes) != 1 || !strings.Contains(notes[0], "run_in_background") {
		t.Errorf("a command that ends in & has the notes %q", notes)
	}

	const server = `python3 -c "import time; print('ready'); time.sleep(600)"`
	job := d.do("exec", object{"command": server, "run_in_background": true})
	read := d.do("job_output", object{"job_id": job.JobID, "until": "ready\n", "timeout_ms": 120000})
	if read.Stdout.Text != "ready\n" {
		t.Errorf("a job's Python held its output back: %s", read.Text)
	}
}
