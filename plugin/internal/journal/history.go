package journal

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/policy"
)

// Runs are runs and steps in the order in which they ended.
type Runs []Run

// ChangedAnything reports whether any of them changed more than times and caches.
func (runs Runs) ChangedAnything() bool { return slices.ContainsFunc(runs, Run.ChangedAnything) }

// TouchedHistory reports whether any of them moved a branch, tag or HEAD of a repository, or removed its objects.
func (runs Runs) TouchedHistory() bool { return slices.ContainsFunc(runs, Run.touchedHistory) }

// A History is what a journal holds at one moment. It reads runs only as far back as it is asked about.
type History struct {
	journal Journal
	files   policy.Files
	// done has the runs that have ended, the last first, and loaded as many of them as have been read.
	done   []doneRun
	loaded []Run
	// undone holds the ids that an undo among them has taken back, unless that was taken back in its turn.
	undone map[string]bool
	// live holds the folders of the runs that have not ended, by id.
	live map[string]string
}

// History returns the journal as it is now, once it has recovered the runs whose glovebox was killed.
func (j Journal) History(files policy.Files) (*History, error) {
	j.recover(files)
	h := &History{journal: j, files: files, undone: map[string]bool{}, live: map[string]string{}}
	// In this order, a run that ends meanwhile is seen in one place or the other.
	open, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	for _, each := range open {
		if dir := filepath.Join(j.dir, openFolderName, each.Name()); hostpath.Exists(filepath.Join(dir, logName)) {
			id, of, _ := strings.Cut(each.Name(), ".")
			h.live[cmp.Or(of, id)] = dir
		}
	}
	var err error
	h.done, err = j.listDone()
	return h, err
}

// Len returns the number of runs and steps that have ended.
func (h *History) Len() int { return len(h.done) }

// At returns a run by its index. The last to end is at 0.
func (h *History) At(index int) (Run, error) {
	for len(h.loaded) <= index {
		run := load(h.done[len(h.loaded)].dir)
		h.loaded = append(h.loaded, run)
		if run.err == nil && run.tookBackAll() && !h.undone[run.ID] {
			for _, id := range slices.Concat(run.targets(), run.Resumes) {
				h.undone[id] = true
			}
		}
	}
	return h.loaded[index], h.loaded[index].err
}

// tookBackAll reports whether a run is an undo that finished, and left no path out.
func (r Run) tookBackAll() bool { return r.Undoes != "" && !r.Interrupted && len(r.UndoesPaths) == 0 }

// targets returns what an undo takes back. In version 1 that is always the one run that it names.
func (r Run) targets() []string {
	if r.Version == 1 && r.Undoes != "" {
		return []string{r.Undoes}
	}
	return r.Targets
}

// Undone reports whether a run that At has returned has been taken back.
func (h *History) Undone(run Run) bool { return h.undone[run.ID] }

// Live reports whether a step's run has not ended.
func (h *History) Live(run Run) bool { return run.StepOf != "" && h.live[run.StepOf] != "" }

// IsOnlyStep reports whether a step is all that its run recorded, so that the run's own id can stand for it.
func (h *History) IsOnlyStep(run Run) bool {
	other := func(each doneRun) bool { return each.of == run.StepOf && each.id != run.ID }
	return run.StepOf != "" && !h.Live(run) && !slices.ContainsFunc(h.done, other)
}

// resolve returns the one id of a run or a step that starts with prefix.
func (h *History) resolve(prefix string) (string, error) {
	ids := sortedKeys(h.live)
	for _, each := range h.done {
		ids = append(ids, each.id, each.of)
	}
	ids = sortedSet(slices.DeleteFunc(ids, func(id string) bool {
		return id == "" || len(id) < len(prefix) || !strings.EqualFold(id[:len(prefix)], prefix)
	}))
	switch {
	case len(ids) == 0:
		return "", fmt.Errorf("%w for run %.40q: it changed nothing, was in another workspace, or has expired",
			ErrNoRun, prefix)
	case len(ids) > 1 && !strings.EqualFold(ids[0], prefix):
		return "", fmt.Errorf("%w: %.40q could be %s; give more of the id", ErrAmbiguous, prefix, listOf(ids))
	}
	return ids[0], nil
}

func notEnded(id string) error {
	return &Conflict{message: fmt.Sprintf("run %s has not ended; wait for it, kill its job, or name one of its steps, "+
		"which end after two quiet seconds", inert.Line(id))}
}

// Find returns the step, or the steps so far of the run, whose id starts with prefix. With onward, it also returns
// everything that has ended since the first of those.
func (h *History) Find(prefix string, onward bool) (id string, runs Runs, err error) {
	if id, err = h.resolve(prefix); err != nil {
		return "", nil, err
	}
	for index, each := range slices.Backward(h.done) {
		if each.id == id || each.of == id || onward && len(runs) > 0 {
			run, err := h.At(index)
			if err != nil {
				return "", nil, err
			}
			runs = append(runs, run)
		}
	}
	if len(runs) == 0 {
		return "", nil, notEnded(id)
	}
	return id, runs, nil
}

// after returns the runs that ended after a time, and can be read.
func (h *History) after(since time.Time) (runs Runs) {
	for index := 0; index < len(h.done) && h.done[index].ended.After(since); index++ {
		if run, err := h.At(index); err == nil {
			runs = append(runs, run)
		}
	}
	slices.Reverse(runs)
	return runs
}

// liveRunSince returns a live run that has changed something since a time and has not stored it yet, or "".
func (h *History) liveRunSince(since time.Time, caller string) string {
	for id, dir := range h.live {
		info, err := os.Stat(filepath.Join(dir, logName))
		if err != nil || info.ModTime().Before(since.Add(-clockLag)) {
			continue
		}
		for line := range readLog(dir) {
			if line.Run != nil && caller != "" && line.Run.Caller != caller {
				break
			}
			if e := line.Entry; e != nil && !e.Held && !Bytecode(string(e.Path)) {
				return id
			}
		}
	}
	return ""
}

// clockLag is how far a file's time can lag behind the clock.
const clockLag = 10 * time.Millisecond
