package journal

import (
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestALockedFolderKeepsAModeThatIsSetWhileItIsRead(t *testing.T) {
	if !testenv.AsUser(t) { // Root is lent nothing.
		return
	}
	for meanwhile, want := range map[fs.FileMode]fs.FileMode{0: 0o200, 0o750: 0o750} {
		root := t.TempDir()
		folder := root + "/locked"
		if err := os.Mkdir(folder, 0o200); err != nil {
			t.Fatal(err)
		}
		reader := &tree{roots: []string{root}, lends: toRead}
		if _, _, err := reader.parent(folder + "/file"); err != nil {
			t.Fatal(err)
		}
		if meanwhile != 0 {
			_ = os.Chmod(folder, meanwhile)
		}
		reader.close()
		if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != want {
			t.Errorf("after a chmod to %o: got %v, %v", meanwhile, info, err)
		}
	}
}

func TestNoModeChangesWhileTheProgramRuns(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	f := newFixture(t)
	f.put("dir/old", "old")
	before, p := f.snapshot(), f.begin()
	log := p.hold("dir/log")
	p.write("dir/old", "run")
	closed, err := p.open("dir/closed", 0)
	f.must(errors.Join(err, closed.Close()))

	// The guest makes these without asking, and the recorder hears of them when they are locked.
	f.put("dir/new", "run")
	f.put("unreadable", "run")
	locked := map[string]int64{f.path("dir"): 0, f.path("unreadable"): 0}
	f.must(p.Before(t.Context(), protocol.Change{Op: protocol.SetAttr, Path: f.path("dir")}))
	for path := range locked {
		f.must(os.Chmod(path, 0o200))
		locked[path] = (&tree{roots: f.files.Write}).stat(path).ctime
	}
	time.Sleep(clockLag)
	notice := func(op protocol.Op, relative string) protocol.Notice {
		return protocol.Notice{Change: protocol.Change{Op: op, Path: f.path(relative)}, Asked: op == protocol.SetAttr}
	}
	p.After(protocol.Notices{
		notice(protocol.SetAttr, "dir"), notice(protocol.Close, "dir/closed"),
		notice(protocol.Create, "dir/new"), notice(protocol.Close, "dir/new"),
		notice(protocol.Create, "unreadable"), notice(protocol.Close, "unreadable"),
	})
	p.tick()
	p.record(func(*step) { p.nextStep() })
	for path, ctime := range locked {
		if (&tree{roots: f.files.Write}).stat(path).ctime != ctime {
			t.Errorf("the mode of %s was changed", path)
		}
	}

	_, err = log.Write(make([]byte, 1<<20))
	if f.must(errors.Join(err, log.Close())); p.Growth() < 1<<20 {
		t.Errorf("with a megabyte locked away, the run has added %d bytes", p.Growth())
	}
	p.Finish()
	f.expectChanges(p.id, "create dir/closed, create dir/log, create dir/new, update dir/old, create unreadable")
	f.mustUndo(p.id)
	f.expectTree(before)
}
