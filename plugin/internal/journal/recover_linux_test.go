package journal

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

func TestAnInterruptedRun(t *testing.T) {
	f := newFixture(t)
	for _, relative := range []string{"a", "closed", "full/old", "unmoved/file"} {
		f.put(relative, "old")
	}
	p := f.begin()
	held := p.hold("a")
	_, err := held.WriteString("run")
	f.must(errors.Join(err, p.mkdir("made")))
	p.write("closed", "run")
	p.Filling(f.path("full"))
	p.Filling(f.path("made"))
	f.put("made/sub/unannounced", "run")
	f.put("full/unannounced", "run")
	f.must(p.Before(t.Context(), protocol.Change{Op: protocol.Rename, From: f.path("unmoved"), Path: f.path("b")}))
	p.kill()
	f.must(held.Close())
	f.put("closed", "later")
	f.expectChanges(p.id, "update a, update closed, create full/unannounced, create made/sub/unannounced")
	f.expectConflict(p.id, "closed")

	// What changed after its glovebox was last alive is someone else's work.
	p = f.begin()
	f.must(p.hold("a").Close())
	p.kill()
	for _, base := range []string{logName, lockName} {
		f.must(os.Chtimes(filepath.Join(p.step.store.dir, base), time.Time{}, time.Now().Add(-time.Minute)))
	}
	f.put("a", "later")
	f.expectConflict(p.id, "a")
}

// A fuse kills an undo just before one of its changes. The recorder asks a context for its error then.
type fuse struct {
	context.Context
	left     int
	recorder *Recorder
}

func (f *fuse) Err() error {
	if f.recorder.mu.TryLock() {
		f.recorder.mu.Unlock()
		if f.left--; f.left < 0 {
			f.recorder.kill()
			return context.Canceled
		}
	}
	return nil
}

func TestAnUndoCanBeKilledAnywhereAndFinishedAndRedone(t *testing.T) {
	for changes, finished := 0, false; !finished; changes++ {
		f := newFixture(t)
		for _, relative := range []string{"a", "b", "dir/c", "gone/d"} {
			f.put(relative, "old "+relative)
		}
		before := f.snapshot()
		run := f.run(func(p *program) {
			p.write("a", "run")
			p.rename("dir", "moved")
			p.write("new", "run")
			p.rename("new", "b")
			f.must(errors.Join(p.remove("gone/d"), p.remove("gone")))
			p.write("dir", "run")
		})
		after := f.snapshot()

		r, h := f.Begin(f.header(), f.files), f.history()
		chain, err := h.runsToUndo(&Undo{Run: run}, &r.step.run)
		f.must(err)
		p := newPlan(h)
		f.must(p.rewindAll(chain, nil, &r.step.run))
		placed, err := p.check()
		f.must(err)
		undone, err := p.apply(&fuse{t.Context(), changes, r}, r, placed, chain)
		last := undone.ID
		if finished = err == nil; !finished {
			// Either id redoes all of it.
			last = []string{f.mustUndo(""), r.header.ID}[changes%2]
		}
		f.expectTree(before)
		f.mustUndo(last)
		f.expectTree(after)
		f.mustUndo("")
		f.expectTree(before)
	}
}

// The sample is of version 1, and stays as it is: a run that ended, and a later one whose glovebox was killed.
func TestAStoredJournalCanBeRead(t *testing.T) {
	f := newFixture(t)
	sample := os.DirFS("testdata/v1")
	f.must(os.CopyFS(f.dir, sample))
	for _, pattern := range []string{"done/*/run.json", "open/*/log.jsonl"} {
		names, _ := fs.Glob(sample, pattern)
		data, err := fs.ReadFile(sample, names[0])
		f.must(err)
		data = bytes.ReplaceAll(data, []byte("/home/ada/app"), []byte(f.workspace))
		f.must(os.WriteFile(filepath.Join(f.dir, names[0]), data, 0o600))
	}
	f.put("new.txt", "new\n")
	f.put("my notes.txt", "half")
	f.must(errors.Join(os.Chmod(f.path("new.txt"), 0o644), os.Chmod(f.path("my notes.txt"), 0o644)))
	f.limit = math.MaxInt64
	// The sample is older than what a journal keeps.
	for _, dir := range []string{f.dir, filepath.Dir(f.dir)} {
		due(dir, 0)
	}

	if diff := f.diff("7f3a"); !strings.Contains(diff, "-first\n+second\n") || !strings.Contains(diff, "+new\n") {
		t.Errorf("the diff is\n%s", diff)
	}
	f.expectChanges(f.mustUndo(""), "update my notes.txt")
	f.expectFile("my notes.txt", "second\n")
	f.expectChanges(f.mustUndo("7f3a9c01d2e4"), "create link, update my notes.txt, delete new.txt")
	f.expectFile("link", "first\n")
}
