package plugin_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
)

func TestAModelListsWhatItDidAndGoesBack(t *testing.T) {
	t.Parallel()
	var config plugin.Config
	d := newDesk(t, func(c *plugin.Config) { config = *c })
	d.put("a", "0\n")
	first, _ := d.shell("echo 1 > a")
	d.shell("echo 2 > a; seq 30000 > long")

	listed, text := value[plugin.Changes](d, "changes", object{})
	if len(listed.Runs) != 2 || listed.Runs[1].RunID != first.RunID || !strings.Contains(text, "echo 1 > a\n    ~a") {
		t.Errorf("the runs are %+v:\n%s", listed.Runs, text)
	}
	_, text = value[plugin.Changes](d, "changes", object{"run_id": first.RunID[:8]})
	if !strings.Contains(text, "-0\n+1\n") {
		t.Errorf("the first run's diff is\n%s", text)
	}
	net, text := value[plugin.Changes](d, "changes", object{"since": first.RunID})
	if !strings.Contains(text, "-0\n+2\n") || !net.Truncated || len(text) > 48000 ||
		!strings.Contains(text, "cut short") {
		t.Errorf("the net diff has %d bytes:\n%.300s", len(text), text)
	}

	other := newDesk(t, func(c *plugin.Config) { *c = config })
	theirs, _ := other.shell("echo private > b")
	if _, text := value[plugin.Changes](d, "changes", object{}); strings.Contains(text, "private") ||
		!strings.Contains(text, "another caller's") {
		t.Errorf("with another's run, the list is\n%s", text)
	}
	_, err := d.try(plugin.Call{Tool: "undo"}, object{"to": first.RunID})
	d.refuses(err, "conflict", theirs.RunID)
	other.do("undo", object{})
	d.do("undo", object{"to": first.RunID})
	d.holds("a", "0\n")
	_, err = d.try(plugin.Call{Tool: "undo"}, object{"to": first.RunID, "run_id": first.RunID})
	d.refuses(err, "invalid", "not both")
}

func TestADiffForAModelHasNoSecret(t *testing.T) {
	t.Parallel()
	var config plugin.Config
	d := newDesk(t, func(c *plugin.Config) { config = *c })
	d.put("notes", "hidden words\n")
	d.put(".env", "PORT=1\nAPI_KEY=secret words\n")
	trusted := newDesk(t, func(c *plugin.Config) {
		*c = config
		c.Policy.Write = []string{d.path(".env")}
	})
	run, _ := trusted.shell("echo MORE=2 >> .env; echo more >> notes")
	_, text := value[plugin.Changes](trusted, "changes", object{"run_id": run.RunID})
	if strings.Count(text, " words") != 2 {
		t.Errorf("for one who may read both, the diff is\n%s", text)
	}
	wary := newDesk(t, func(c *plugin.Config) {
		*c = config
		c.Policy.Hide = []string{"notes"}
	})
	_, text = value[plugin.Changes](wary, "changes", object{"run_id": run.RunID})
	if strings.Contains(text, " words") || !strings.Contains(text, "+MORE=2") {
		t.Errorf("the diff is\n%s", text)
	}
}

func TestOddWaysToChangeAFile(t *testing.T) {
	t.Parallel()
	const deep = `
for _ in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
`
	for code, want := range map[string]string{
		`f = os.open(".", os.O_TMPFILE | os.O_WRONLY); os.write(f, b"1")
os.link(f"/proc/self/fd/{f}", "new", src_dir_fd=f); time.sleep(0.1); os.write(f, b"2")`: "+new",
		`os.rename("a", "c"); open("c", "a").write("more")`: "-a ~b +c",
		deep + `open("new", "w").write("new")`:              "+new",
	} {
		d := newDesk(t, nil)
		d.put("a", "old")
		if err := os.Link(d.path("a"), d.path("b")); err != nil {
			t.Fatal(err)
		}
		before := testenv.ReadTree(t, d.workspace)
		run, text := value[plugin.Run](d, "python", object{"code": "import os, time\n" + code})
		var got []string
		for _, change := range run.Changes {
			got = append(got, change.Sign()+filepath.Base(change.Path))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: the changes are %q, want %q\n%s", code, got, want, text)
		}
		d.do("undo", object{})
		before.ExpectRestored(t, d.workspace)
	}

	d := newDesk(t, func(c *plugin.Config) { c.Policy.Disk = 1 << 20 })
	code := "import os, time" + deep + `open("large", "wb").write(b"x" * 2000000); time.sleep(600)`
	if run, text := value[plugin.Run](d, "python", object{"code": code}); run.Limit != "disk" {
		t.Errorf("at a long path, the limit is %q: %s", run.Limit, text)
	}
}

func TestWhatChangesNoContentsIsNotCopied(t *testing.T) {
	t.Parallel()
	var state string
	d := newDesk(t, func(c *plugin.Config) { state = c.StateDir })
	d.shell("mkdir dir; head -c 20000000 /dev/urandom > dir/large")
	d.shell("touch dir/large; chmod -R u+w dir; mv dir moved; mv moved/large moved/other; chmod 600 moved/other")
	if used := journal.Usage(filepath.Join(state, "journal")); used > 1<<20 {
		t.Errorf("the journal takes %d bytes", used)
	}
	d.do("undo", object{})
	if info, err := os.Stat(d.path("dir/large")); err != nil || info.Size() != 20000000 {
		t.Errorf("after the undo: %v, %v", info, err)
	}
}

func TestAnInterpretersDatabaseCostsItsChangedBlocks(t *testing.T) {
	t.Parallel()
	var state string
	d := newDesk(t, func(c *plugin.Config) { state = c.StateDir })
	d.cell(nil, code(`
import sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.execute("create table t(a)")
db.executemany("insert into t values (randomblob(1000000))", [()] * 20); None`), "+db")
	for range 4 {
		if quiet := d.cell(nil, code("1 + 1")); quiet.Changes == nil || len(quiet.Changes) > 0 {
			t.Errorf("%+v", quiet)
		}
		d.cell(nil, code(`db.execute("insert into t values (1)"); None`), "~db")
	}
	if used := journal.Usage(filepath.Join(state, "journal")); used > 22<<20 {
		t.Errorf("the journal takes %d bytes, which is more than one copy", used)
	}
	d.do("undo", object{})
	d.do("undo", object{})
	d.cell(nil,
		code(`db.execute("select count(*) from t").fetchone(), db.execute("pragma integrity_check").fetchone()`),
		"((22,), ('ok',))")
}

func TestADatabaseIsNeverPartedFromItsLog(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	insert := func(ending string) string {
		run, _ := value[plugin.Run](d, "python", object{"code": `
import os, sqlite3
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table if not exists t(a); insert into t values (1)")
` + ending})
		return run.RunID
	}
	insert("db.close()")
	first := insert("db.close()")
	insert("os._exit(0)")
	_, err := d.try(plugin.Call{Tool: "undo"}, object{"run_id": first})
	d.refuses(err, "conflict", "db-wal")
	d.do("undo", object{"to": first})
	const count = `import sqlite3; print(*sqlite3.connect("db").execute("select count(*) from t"))`
	if _, text := value[plugin.Run](d, "python", object{"code": count}); !strings.HasPrefix(text, "(1,)") {
		t.Errorf("the database has %s", text)
	}
}
