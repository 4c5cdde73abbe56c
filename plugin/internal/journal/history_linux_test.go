package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestUndoIsAStack(t *testing.T) {
	f := newFixture(t)
	if _, err := f.undo(""); !errors.Is(err, ErrNoRun) {
		t.Errorf("an empty journal gave %v", err)
	}
	mine := f.start(Header{ID: "mine", Caller: "me"})
	mine.write("other", "mine")
	mine.Finish()
	for _, text := range []string{"1", "2", "3", "3"} {
		f.write("a", text)
	}
	f.write("__pycache__", "b")
	f.mustUndo("")
	second := f.mustUndo("")
	f.expectFile("a", "1")
	f.mustUndo(second)
	f.expectFile("a", "2")
	f.mustUndo("")
	f.expectFile("a", "1")

	undone, err := f.Undo(t.Context(), Undo{Header: Header{ID: "undo", Caller: "me"}}, f.files)
	f.must(err)
	f.expectChanges(undone.ID, "delete other")
	f.expectChanges(f.mustUndo(""), "delete a")
	if _, err := f.undo(""); !errors.Is(err, ErrNoRun) || !strings.Contains(err.Error(), "left for you") {
		t.Errorf("with all undone, an undo gave %v", err)
	}
}

func TestAnUndoWithNoIDRefusesInDoubt(t *testing.T) {
	for want, later := range map[string]func(*fixture){
		"was a job": func(f *fixture) {
			job := f.start(Header{ID: "job", Job: true})
			job.write("db", "job")
			job.Finish()
		},
		"has not ended": func(f *fixture) {
			live := f.begin()
			live.write("log", "live")
			f.Cleanup(func() { live.Finish() })
		},
		"which has not ended": func(f *fixture) {
			live := f.begin()
			live.write("log", "live")
			live.endStep()
			f.Cleanup(func() { live.Finish() })
		},
		"has no record": func(f *fixture) {
			open := filepath.Join(f.dir, openFolderName)
			f.must(errors.Join(os.Remove(open), os.WriteFile(open, nil, 0o600)))
			f.write("b", "unrecorded")
			f.must(os.Remove(open))
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			bad := f.write("a", "bad")
			later(f)
			before := f.snapshot()
			_, err := f.undo("")
			if _, conflict := errors.AsType[*Conflict](err); !conflict || !strings.Contains(err.Error(), want) ||
				!strings.Contains(err.Error(), bad) {
				t.Errorf("got %v, want a refusal that offers %s", err, bad)
			}
			before.Expect(t, f.workspace)
			f.expectChanges(f.mustUndo(bad), "delete a")
			time.Sleep(2 * clockLag)
			f.write("c", "c")
			f.expectChanges(f.mustUndo(""), "delete c")
		})
	}
}

func TestGoingBackToARun(t *testing.T) {
	f := newFixture(t)
	f.put("a", "0")
	f.put("b", "0")
	before, first := f.snapshot(), f.write("a", "1")
	f.mustUndo(f.write("c", "undone"))
	f.put("c", "mine")
	f.write("b", "1")
	f.write("a", "2")
	f.put("b", "mine")
	if _, err := f.undoTo(first); err == nil || !strings.Contains(err.Error(), f.path("b")) {
		t.Errorf("across later work, got %v", err)
	}
	f.expectFile("a", "2")
	f.put("b", "1")

	stranger := Undo{Header: Header{ID: "undo", Caller: "stranger"}, Run: first, Onward: true}
	_, err := f.Undo(t.Context(), stranger, f.files)
	if err == nil || !strings.Contains(err.Error(), "another caller's") {
		t.Errorf("across another caller's run, got %v", err)
	}
	undone, err := f.undoTo(first)
	f.must(err)
	f.expectFile("c", "mine")
	f.must(os.Remove(f.path("c")))
	f.expectTree(before)
	f.mustUndo(undone.ID)
	f.expectFile("a", "2")
	if _, err := f.undo("run"); !errors.Is(err, ErrAmbiguous) {
		t.Errorf("the start of several ids gave %v", err)
	}
}

func TestSteps(t *testing.T) {
	f := newFixture(t)
	f.quiet = 0
	header := f.header()
	header.Stepped = true
	p := f.start(header)
	step := func(work func()) string {
		p.record(func(*step) { p.journal.quiet = time.Hour })
		work()
		p.record(func(*step) { p.journal.quiet = 0 })
		p.tick()
		last, err := f.history().At(0)
		f.must(err)
		return last.ID
	}
	var log *os.File
	say := func(text string) {
		_, err := log.WriteString(text)
		f.must(err)
	}
	first := step(func() {
		log = p.hold("log")
		say("1")
		p.write("a", "1")
	})
	second := step(func() {
		say("2")
		p.write("b", "2")
	})
	f.expectChanges(first, "create a, create log")
	f.expectChanges(second, "create b")
	if _, err := f.undo(p.id); err == nil || !strings.Contains(err.Error(), "has not ended") {
		t.Errorf("undoing a live run gave %v", err)
	}
	f.expectConflict(first, "log")
	f.expectChanges(f.mustUndo(second[:8]), "delete b")

	say("3")
	f.must(log.Close())
	p.write("b", "3")
	p.Finish()
	f.expectChanges(p.id, "create a, create b, create log")
	f.expectConflict(first, "log")
	f.mustUndo(f.mustUndo(""))

	f.must(os.RemoveAll(f.find(first)[0].dir))
	if _, err := f.undo(p.id); !errors.Is(err, ErrRefused) {
		t.Errorf("with its first step expired, undoing the run gave %v", err)
	}
}

func TestAFileThatIsOpenAcrossStepsIsNotCopiedAtEach(t *testing.T) {
	f := newFixture(t)
	before, p := f.snapshot(), f.begin()
	download := p.hold("download")
	for i := range 3 {
		_, err := download.WriteString(strings.Repeat("x", 1<<20))
		f.must(err)
		p.write(strings.Repeat("n", i+1), "")
		p.endStep()
	}
	f.must(download.Close())
	p.Finish()
	if used := Usage(f.dir); used > 128<<10 {
		t.Errorf("the journal takes %d bytes", used)
	}
	f.mustUndo("")
	f.expectTree(before)
}

func TestRunsAtOnce(t *testing.T) {
	f := newFixture(t)
	var all sync.WaitGroup
	for _, id := range strings.Split("abcdefgh", "") {
		f.put(id, "old")
		all.Go(func() {
			p := f.start(Header{ID: id})
			p.write(id, "new")
			p.Finish()
			if _, err := f.Undo(t.Context(), Undo{Header: Header{ID: "undo" + id}, Run: id}, f.files); err != nil {
				t.Error(err)
			}
			f.expectFile(id, "old")
		})
	}
	all.Wait()
}
