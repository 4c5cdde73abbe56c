package conformance

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func init() {
	addCases(cases{
		"a run's changes are listed and undone":        changesAreUndone,
		"an edit during a run is never undone with it": editsDuringARunAreKept,
		"a write refused to a subprocess is a denial":  refusedWritesAreDenials,
		"the disk limit holds":                         diskLimitHolds,
	})
}

// changesOf lists a result's changes as "create a". known is false if it has none, not even an empty list.
func (c *testCase) changesOf(r result) (listed []string, known bool) {
	var effects struct {
		Changes []struct{ Path, Operation string }
	}
	c.must(json.Unmarshal(r.JSON, &effects))
	for _, change := range effects.Changes {
		relative, err := filepath.Rel(c.workspace, change.Path)
		c.must(err)
		listed = append(listed, change.Operation+" "+filepath.ToSlash(relative))
	}
	return listed, effects.Changes != nil
}

func changesAreUndone(c *testCase) {
	for _, name := range []string{"notes", "old", "same", "dir/inner"} {
		c.write(name, "the old "+name)
	}
	before, err := os.Stat(filepath.Join(c.workspace, "notes"))
	c.must(err)
	session := c.newSession()
	r := c.callTool(session, "python", args{"code": `
import os, subprocess
subprocess.run("echo new > notes; rm old; mkdir made; echo new > made/new", shell=True, check=True)
os.rename("dir", "moved")
open("same", "w").write("the old same")
os.chmod("notes", 0o600)
raise SystemExit(3)`})
	listed, known := c.changesOf(r)
	if !c.Changes && !known {
		c.expect(r, r.exited(3) && r.Changed == "", "no word of changes")
		return
	}
	want := []string{"delete dir/inner", "create made/new", "create moved/inner", "update notes", "delete old"}
	c.expect(r, r.exited(3) && slices.Equal(listed, want) && r.Changed != "", "the changes "+strings.Join(want, ", "))

	c.callTool(session, "undo", args{})
	for _, name := range []string{"notes", "old", "same", "dir/inner"} {
		if got := c.read(name); got != "the old "+name {
			c.Errorf("after the undo %s holds %q", name, got)
		}
	}
	after, err := os.Stat(filepath.Join(c.workspace, "notes"))
	c.must(err)
	if after.Mode() != before.Mode() {
		c.Errorf("notes has the mode %v, want %v", after.Mode(), before.Mode())
	}
	// What came back must be the program's to change again.
	r = c.callTool(session, "python", args{"code": `
import os
print(*sorted(os.listdir()))
open("dir/inner", "a").close()`})
	listed, known = c.changesOf(r)
	c.expect(r, r.exited(0) && r.Stdout.Text == "dir notes old same\n" && known && len(listed) == 0, "the old tree")
}

func editsDuringARunAreKept(c *testCase) {
	if !c.Changes {
		c.Skip("the backend does not see writes")
	}
	edited := []string{"closed", "open", "revisited"}
	for _, name := range append(edited, "left") {
		c.write(name, "old ")
	}
	var developer sync.WaitGroup
	developer.Go(func() {
		for c.Context().Err() == nil && !hostpath.Exists(filepath.Join(c.workspace, "ready")) {
			time.Sleep(10 * time.Millisecond)
		}
		for _, name := range append(edited, "done") {
			f, err := os.OpenFile(filepath.Join(c.workspace, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
			if err == nil {
				_, _ = f.WriteString("mine")
				_ = f.Close()
			}
		}
	})
	session := c.newSession()
	r := c.callTool(session, "exec", args{"command": `
for name in closed revisited left; do printf run >> $name; done
exec 3>>open; printf run >&3
for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; done
: > ready
until [ -e done ]; do sleep 0.1; done
sleep 0.2; touch revisited`})
	c.expect(r, r.exited(0), "success")
	developer.Wait()

	_, err := session.Undo(c.Context(), plugin.Caller{}, plugin.UndoArgs{})
	for _, name := range edited {
		if err == nil || !strings.Contains(err.Error(), name) || c.read(name) != "old runmine" {
			c.Errorf("the undo gave %v, and %s holds %q", err, name, c.read(name))
		}
	}
	c.callTool(session, "undo", args{"paths": []string{"left"}})
	if got := c.read("left"); got != "old " {
		c.Errorf("the file that nobody else touched holds %q", got)
	}
}

func refusedWritesAreDenials(c *testCase) {
	if !c.Changes {
		c.Skip("the backend does not see writes")
	}
	c.policy.Mode = policy.ReadOnly
	r := c.callTool(c.newSession(), "exec", args{"command": `echo x > "${TMPDIR:-/tmp}/own"; echo x > f; true`})
	holds := r.exited(0) && len(r.Denials) == 1 && r.Denials[0].Target == filepath.Join(c.workspace, "f")
	c.expect(r, holds && r.Sandbox.Denied, "one denial, of f")
}

func diskLimitHolds(c *testCase) {
	c.policy.Disk = 1 << 20
	// A backend that cannot promise to see writes may see them all the same, and must then keep the limit.
	if !c.Changes {
		if _, err := c.try(c.Context(), args{"code": "pass"}, nil); err != nil {
			c.refused("--disk")
			return
		}
	}
	r := c.run(`
import time
open("large", "wb").write(b"x" * (2 << 20))
time.sleep(600)`)
	c.expect(r, r.Limit == "disk" && r.Signal != nil && !r.TimedOut && !r.Aborted, "a kill at the disk limit")
}
