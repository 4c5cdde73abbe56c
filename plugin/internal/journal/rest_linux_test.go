package journal

import (
	"errors"
	"os"
	"testing"
	"time"
)

func TestWorkDuringARestIsNotTheRuns(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"only opened", "opened twice", "still open", "old/file"} {
		f.put(name, "old")
	}
	r := f.begin("only opened", "opened twice", "still open")
	r.Moving(f.Context(), f.path("old"))
	r.Moving(f.Context(), f.path("new"))
	f.must(os.Rename(f.path("old"), f.path("new")))
	r.Resting(f.Context(), []string{f.path("still open")})

	for _, name := range []string{"only opened", "opened twice", "new/later"} {
		f.put(name, "the developer's")
	}
	r.Changing(f.Context(), f.path("opened twice"))
	f.put("opened twice", "the run's")
	f.put("still open", "the run's")
	run := r.Finish()
	f.expectChanges(run, "create new/file, delete old/file, update opened twice, update still open")

	f.mustUndo(run.ID)
	for _, name := range []string{"only opened", "opened twice", "new/later"} {
		f.expectFile(name, "the developer's")
	}
	f.expectFile("still open", "old")
	f.expectFile("old/file", "old")
}

func TestAnEditDuringARestIsAConflict(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	r := f.begin("a")
	f.put("a", "the run's")
	r.Resting(f.Context(), nil)
	f.put("a", "the developer's")
	run := r.Finish()
	if _, err := f.undo(run.ID); !errors.As(err, new(*Conflict)) {
		t.Errorf("got %v, want a conflict", err)
	}
	f.expectFile("a", "the developer's")

	f.put("a", "the run's")
	f.mustUndo(run.ID)
	f.expectFile("a", "old")
}

func TestASupersededCopyMakesRoomForTheNext(t *testing.T) {
	f := newFixture(t)
	f.limit = 25
	r := f.begin()
	for _, text := range []string{"version 01", "version 02", "version 03", "version 04"} {
		f.put("data.db", text)
		f.must(os.Chtimes(f.path("data.db"), time.Time{}, time.Unix(int64(text[9]), 0)))
		r.Changing(f.Context(), f.path("data.db"))
		r.Resting(f.Context(), nil)
	}
	r.Changing(f.Context(), f.path("data.db"))
	f.put("data.db", "the run's")
	f.mustUndo(r.Finish().ID)
	f.expectFile("data.db", "version 04")
}

func TestARestReadsOnlySoManyNewFiles(t *testing.T) {
	f := newFixture(t)
	names := []string{"a", "b", "c", "d", "e"}
	r := f.begin(names...)
	for _, name := range names {
		f.put(name, "")
		f.must(os.Truncate(f.path(name), maxDigested+1))
	}
	r.Resting(f.Context(), nil)
	if first, last := r.entries[f.path("a")], r.entries[f.path("e")]; !first.rested || last.rested {
		t.Errorf("the first has rested: %v; the last: %v", first.rested, last.rested)
	}
	f.expectChanges(r.Finish(), "create a, create b, create c, create d, create e")
}
