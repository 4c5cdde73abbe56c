package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Each case makes a run. Later work then stands in the way of undoing it, and without that work the undo succeeds.
func TestLaterWorkIsAConflict(t *testing.T) {
	type conflictCase struct {
		run   func(*program)
		later func(*fixture)
		at    string
	}
	edit := func(p *program) { p.write("dir/a", "run") }
	cases := map[string]conflictCase{
		"a file in the place of a removed one": {
			func(p *program) { p.f.must(p.remove("dir/a")) }, func(f *fixture) { f.put("dir/a", "mine") }, "dir/a",
		},
		"an edit of a moved file, whose old path is as it was": {
			func(p *program) { p.rename("dir/a", "b") },
			func(f *fixture) {
				moved, err := os.Stat(f.path("b"))
				f.must(err)
				f.put("dir/a", "old")
				f.must(os.Chtimes(f.path("dir/a"), time.Time{}, moved.ModTime()))
				f.put("b", "mine")
			}, "b",
		},
		"a run that wrote the earlier contents again": {edit, func(f *fixture) { f.write("dir/a", "old") }, "dir/a"},
		"a run that moved the folder of a new file": {
			func(p *program) { p.write("dir/new", "run") },
			func(f *fixture) { f.run(func(p *program) { p.rename("dir", "moved") }) }, "dir/new",
		},
		"a database whose log is to go": {
			func(p *program) { p.write("dir/a-wal", "run") }, func(f *fixture) { f.put("dir/a", "mine") }, "dir/a",
		},
		"a tag in a repository that is to go": {
			func(p *program) {
				p.f.must(errors.Join(p.mkdir(".git"), p.mkdir(".git/objects"), p.mkdir(".git/objects/ab")))
				p.write(".git/HEAD", "run")
				p.write(".git/objects/ab/cd", "run")
			}, func(f *fixture) { f.put(".git/refs/tags/mine", "abcd") }, ".git/refs/tags/mine",
		},
	}
	for _, log := range []string{"dir/a-wal", "dir/a-journal", "dir/a.wal"} {
		cases["the log "+filepath.Base(log)] = conflictCase{edit, func(f *fixture) { f.put(log, "mine") }, log}
	}
	for what, c := range cases {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t)
			f.put("dir/a", "old")
			time.Sleep(clockLag)
			before := f.snapshot()
			f.mustUndo(f.run(c.run))
			f.expectTree(before)

			time.Sleep(clockLag)
			run := f.run(c.run)
			time.Sleep(2 * clockLag)
			c.later(f)
			f.expectConflict(run, c.at)
		})
	}
}

func TestGoingBackCrossesNoLiveRun(t *testing.T) {
	f := newFixture(t)
	first, live := f.write("a", "run"), f.begin()
	live.write("b", "live")
	for _, id := range []string{first, live.id} {
		_, err := f.undoTo(id)
		if _, conflict := errors.AsType[*Conflict](err); !conflict || !strings.Contains(err.Error(), "has not ended") {
			t.Errorf("going back to %s gave %v", id, err)
		}
	}
	f.expectFile("a", "run")
	live.Finish()
	undone, err := f.undoTo(first)
	f.must(err)
	f.expectChanges(undone.ID, "delete a, delete b")
}

// A removed file is kept without being read, so it has no digest.
func TestACopyThatWasCutShortIsNeverRestored(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	run := f.remove("a")
	kept := copyPath(f.find(run)[0].dir, 1)
	f.must(os.Truncate(kept, 1))
	if _, err := f.undo(run); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	f.must(os.WriteFile(kept, []byte("old"), 0o600))
	f.mustUndo(run)
	f.expectFile("a", "old")
}

func TestARunOfANewerVersionIsNotUndone(t *testing.T) {
	f := newFixture(t)
	run := f.find(f.write("a", "run"))[0]
	run.Version++
	f.must(writeRun(filepath.Join(run.dir, runName), run))
	if _, err := f.undo(run.ID); err == nil || !strings.Contains(err.Error(), "newer glovebox") {
		t.Errorf("got %v, want a refusal", err)
	}
	run.Version--
	f.must(writeRun(filepath.Join(run.dir, runName), run))
	f.expectChanges(f.mustUndo(run.ID), "delete a")
}
