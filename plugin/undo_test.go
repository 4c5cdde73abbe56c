package plugin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// value makes a call that must succeed, and returns its typed result and its text.
func value[T any](d *desk, tool string, arguments object) (*T, string) {
	d.Helper()
	given, _ := json.Marshal(arguments)
	answer, err := d.Call(d.Context(), plugin.Call{Tool: tool, Arguments: given})
	if err != nil {
		d.Fatal(err)
	}
	return answer.Value.(*T), answer.Text
}

func (d *desk) shell(command string) (*plugin.Run, string) {
	d.Helper()
	return value[plugin.Run](d, "exec", object{"command": command})
}

func (d *desk) put(name, text string) {
	d.Helper()
	if err := os.WriteFile(d.path(name), []byte(text), 0o644); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) holds(name, want string) {
	d.Helper()
	if got, _ := os.ReadFile(d.path(name)); string(got) != want {
		d.Errorf("%s holds %.60q, want %q", name, got, want)
	}
}

// monkey does random things to its folder, by way of links and descriptors too. Most of them fail.
const monkey = `
import os, random, shutil, sys
random.seed(sys.argv[1])
def path():
    return "/".join(random.choices(["a", "b", "c", "d e"], k=random.choice([1, 1, 2, 2, 3])))
def through_folder(act):
    folder, name = os.path.split(path())
    act(name, dir_fd=os.open(folder or ".", os.O_RDONLY))
def write(mode):
    with open(path(), mode) as file:
        file.write(random.choice("xy"))
def fill():
    folder = path()
    for i in range(40):
        open(f"{folder}/{i}", "w").close()
acts = [
    lambda: write("w"), lambda: write("a"), lambda: write("r+"), lambda: os.truncate(path(), 0), fill,
    lambda: os.makedirs(path()), lambda: through_folder(os.mkdir), lambda: through_folder(os.unlink),
    lambda: os.rename(path(), path()), lambda: os.rename(path(), path()), lambda: shutil.rmtree(path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.symlink(path(), path()), lambda: os.chmod(path(), random.choice([0o700, 0o755])),
    lambda: os.fchmod(os.open(path(), os.O_RDONLY), 0o750), lambda: os.utime(path(), (1, random.randrange(10**9))),
]
for step in range(120):
    try:
        random.choice(acts)()
    except OSError:
        pass
`

func TestRandomProgramsAgainstTheDisk(t *testing.T) {
	d := newDesk(t, nil)
	trees, ids := []testenv.Tree{testenv.ReadTree(t, d.workspace)}, []string{}
	for seed := range 12 {
		run, text := value[plugin.Run](d, "python", object{"code": monkey, "args": []string{fmt.Sprint(seed)}})
		trees, ids = append(trees, testenv.ReadTree(t, d.workspace)), append(ids, run.RunID)
		got := map[string]string{}
		history, _ := d.History()
		past, _, _ := history.Find(run.RunID, false)
		for _, change := range past.Changes {
			got[change.Path] = change.Operation
		}
		want := trees[seed].ChangesTo(trees[seed+1])
		if !maps.Equal(got, want) || len(run.Changes)+run.ChangesOmitted != len(want) || *run.ExitCode != 0 {
			t.Fatalf("seed %d: the changes are\n%q, want\n%q\n%s", seed, got, want, text)
		}
	}
	for seed, id := range slices.Backward(ids) {
		d.do("undo", object{"run_id": id})
		trees[seed].ExpectRestored(t, d.workspace)
	}
}

func TestChangesInResults(t *testing.T) {
	lines := &auditLines{}
	d := newDesk(t, func(c *plugin.Config) { c.Audit = lines })
	d.put("notes.txt", "old")
	d.put("old.txt", "old")
	run, text := d.shell("echo > new.txt; echo > notes.txt; rm old.txt; mkdir __pycache__; echo > __pycache__/a")
	want := "[changed: +new.txt ~notes.txt -old.txt; undo with run_id " + run.RunID + "]"
	if !strings.HasSuffix(text, want) {
		t.Errorf("got %q, want %q", text, want)
	}
	last := lines.lines[len(lines.lines)-1]
	if !strings.Contains(last, `"changes":{"created":1,"updated":1,"deleted":1}`) {
		t.Errorf("the audit line is %s", last)
	}

	run, text = d.shell("touch $(seq 203); mkdir -p .git/refs; touch .git/refs/main")
	if len(run.Changes) != 200 || run.ChangesOmitted != 3 || !strings.Contains(text, " 193 more, and git's history;") {
		t.Errorf("%d are listed and %d omitted: %s", len(run.Changes), run.ChangesOmitted, text)
	}
	run, text = d.shell("cp notes.txt /tmp/n; rm notes.txt; cp /tmp/n notes.txt")
	if run.Changes == nil || len(run.Changes) > 0 {
		t.Errorf("a run that put everything back has the changes %v: %s", run.Changes, text)
	}
}

func TestUndoLeavesOtherWorkAlone(t *testing.T) {
	var config plugin.Config
	d := newDesk(t, func(c *plugin.Config) { config = *c })
	d.put("a", "old")
	job := d.do("exec", object{"command": "echo job > a; echo ready; sleep 600", "run_in_background": true})
	d.do("job_output", object{"job_id": job.JobID, "until": "ready"})
	d.put("b", "mine")
	d.do("job_kill", object{"job_id": job.JobID})
	ended, _ := value[plugin.JobOutput](d, "job_output", object{"job_id": job.JobID})
	if len(ended.Changes) != 1 || ended.Changes[0].Path != d.path("a") {
		t.Fatalf("the job's changes are %v", ended.Changes)
	}

	_, err := newDesk(t, func(c *plugin.Config) { *c = config }).try(plugin.Call{Tool: "undo"}, object{})
	d.refuses(err, "not_found")
	_, err = d.try(scoped("undo", plugin.Scope{Mode: policy.ReadOnly}), object{})
	d.refuses(err, "denied", "workspace-write")
	_, err = d.try(plugin.Call{Tool: "undo"}, object{"run_id": ended.RunID, "paths": []string{"b"}})
	d.refuses(err, "invalid", d.path("b"))
	_, err = d.try(plugin.Call{Tool: "undo"}, object{})
	d.refuses(err, "conflict", "was a job", ended.RunID)
	d.put("a", "later")
	_, err = d.try(plugin.Call{Tool: "undo"}, object{"run_id": ended.RunID})
	d.refuses(err, "conflict", d.path("a"))

	d.put("a", "job\n")
	undone, _ := value[plugin.Undone](d, "undo", object{"run_id": ended.RunID, "paths": []string{"a"}})
	d.holds("a", "old")
	d.holds("b", "mine")
	d.do("undo", object{"run_id": undone.RunID})
	d.holds("a", "job\n")
}

func TestUndoPutsBackNothingThatIsProtectedNow(t *testing.T) {
	d := newDesk(t, nil)
	if output, err := exec.Command(testenv.Tool(t, "git"), "init", d.workspace).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	d.shell("mkdir checks && echo 'echo hook' > checks/pre-commit")
	removal, _ := d.shell("rm checks/pre-commit")
	config, err := os.ReadFile(d.path(".git/config"))
	if err != nil {
		t.Fatal(err)
	}
	d.put(".git/config", string(config)+"[core]\nhooksPath = checks\n")
	_, err = d.try(plugin.Call{Tool: "undo"}, object{"run_id": removal.RunID})
	d.refuses(err, "denied", "pre-commit")
	d.holds("checks/pre-commit", "")

	d.put(".git/config", string(config))
	d.do("undo", object{"run_id": removal.RunID})
	d.holds("checks/pre-commit", "echo hook\n")
}

func TestSavedFilesAreRunsToo(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "fetched")
	}))
	defer server.Close()
	rule, _ := policy.ParseRule(server.Listener.Addr().String())
	lines := &auditLines{}
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Network.Allow, c.Audit = []policy.Rule{rule}, lines })
	d.put("old", "old")
	before := testenv.ReadTree(t, d.workspace)
	for _, name := range []string{"old", "new/folder/file"} {
		for _, save := range []func(){
			func() { d.do("python", object{"code": "pass", "save_to": name}) },
			func() { value[plugin.HTTPResult](d, "http_request", object{"url": server.URL, "saveTo": name}) },
			func() { _, _, _ = d.WriteFile(t.Context(), plugin.Origin{}, name, strings.NewReader("uploaded")) },
		} {
			save()
			last := lines.lines[len(lines.lines)-1]
			if !strings.Contains(last, `"runId"`) || !strings.Contains(last, `ated":1`) {
				t.Errorf("the audit line has no run, or no change: %s", last)
			}
			if undone, text := value[plugin.Undone](d, "undo", object{}); len(undone.Changes) != 1 {
				t.Errorf("undoing the saving of %s: %s", name, text)
			}
			before.ExpectRestored(t, d.workspace)
		}
	}
}

func TestWithoutAJournal(t *testing.T) {
	var state string
	d := newDesk(t, func(c *plugin.Config) { c.NoUndo, state = true, c.StateDir })
	run, _ := value[plugin.Run](d, "python", object{"code": "open('a', 'w')", "save_to": "b"})
	_, err := d.try(plugin.Call{Tool: "undo"}, object{})
	d.refuses(err, "not_found", "no tool")
	if _, err := os.Stat(state + "/journal"); err == nil || run.Changes != nil {
		t.Errorf("there is a journal, or the changes %v", run.Changes)
	}

	// One that cannot be written stops nothing, and hides nothing.
	d = newDesk(t, func(c *plugin.Config) { _ = os.WriteFile(c.StateDir+"/journal", nil, 0o600) })
	d.put("a", "old")
	if run, text := d.shell("echo new > a"); len(run.Changes) != 1 || !strings.Contains(text, "cannot be undone") {
		t.Errorf("the changes are %v: %s", run.Changes, text)
	}
	d.holds("a", "new\n")
}

func TestRefusedWritesThatMatter(t *testing.T) {
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Mode = policy.ReadOnly })
	d.put("module.py", "")
	d.put("data.db", "")
	for code, want := range map[string]string{
		`import sqlite3; sqlite3.connect("new.db").execute("create table t(a)")`: d.path("new.db"),
		`import os; os.system("mkdir caught")`:                                   d.path("caught"),
		`import os; os.system("touch /usr/probe"); exit(1)`:                      "/usr/probe",
		`import os; os.system("touch /usr/probe")`:                               "",
		`import os, module; os.system("touch /tmp/a/b /tmp/c ~/d"); exit(1)`:     "",
		`import os; os.system("echo > /var/lib/libuuid/clock.txt"); exit(1)`:     "",
		`import sqlite3; sqlite3.connect("data.db").execute("select 1")`:         "",
	} {
		run, text := value[plugin.Run](d, "python", object{"code": code})
		var got string
		for _, denial := range run.Denials {
			got += denial.Target
		}
		if got != want {
			t.Errorf("%s: the denials are %q, want %q\n%s", code, got, want, text)
		}
	}
}

func TestDiskLimit(t *testing.T) {
	const write = "head -c 600000 /dev/zero > "
	limited := func(d *desk, command string, want bool) {
		t.Helper()
		if run, text := d.shell(command); (run.Limit == "disk") != want {
			t.Errorf("%s: the limit is %q\n%s", command, run.Limit, text)
		}
	}
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Disk, c.NoUndo = 1<<20, true })
	limited(d, write+"a", false)
	limited(d, write+"b; mv a c; "+write+"/tmp/own", false)
	limited(d, write+"d; "+write+"e", true)
	limited(d, "exec 3>f; rm f; head -c 2000000 /dev/zero >&3; sleep 600", true)

	d = newDesk(t, func(c *plugin.Config) { c.Policy.Disk, c.Tenant = 1<<20, "team" })
	limited(d, write+"a", false)
	_, _, err := d.WriteFile(t.Context(), plugin.Origin{}, "b", strings.NewReader(strings.Repeat("x", 600000)))
	d.refuses(err, "too_large", "--disk")
	large := strings.NewReader(strings.Repeat("x", 600000))
	if _, _, err := d.WriteFile(t.Context(), plugin.Origin{}, "a", large); err != nil {
		t.Errorf("a file that replaces another of its size: %v", err)
	}
	limited(d, write+"b", true)
	limited(d, "echo x > c", true)
	d.holds("c", "")
	limited(d, "cat a > /dev/null; rm b; echo x > c", false)
	d.holds("c", "x\n")
}
