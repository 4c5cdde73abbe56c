package journal

import (
	"errors"
	"os"
	"testing"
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
