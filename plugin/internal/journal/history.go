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
	// done has the runs that have ended, the last first, and read those of them that have been read.
	done []doneRun
	read []Run
	// faults says why some of those could not be read.
	faults map[int]error
	// undone holds the ids that an undo among them has taken back, unless that was taken back in its turn.
	undone map[string]bool
	// live holds the folders of the runs that have not ended, by id.
	live map[string]string
}

// History returns the journal as it is now, once it has recovered the runs whose glovebox was killed.
func (j Journal) History(files policy.Files) (*History, error) {
	j.recover(files)
	h := &History{
		journal: j, files: files, faults: map[int]error{}, undone: map[string]bool{}, live: map[string]string{},
	}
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

// At returns a run by its place. The last to end is at 0.
func (h *History) At(place int) (Run, error) {
	for len(h.read) <= place {
		run, err := load(h.done[len(h.read)].dir)
		if err != nil {
			h.faults[len(h.read)] = err
		}
		h.read = append(h.read, run)
		if err == nil && run.tookBackAll() && !h.undone[run.ID] {
			for _, id := range slices.Concat(run.targets(), run.Resumes) {
				h.undone[id] = true
			}
		}
	}
	return h.read[place], h.faults[place]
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

// Alone reports whether a step is all that its run recorded, so that the run's own id can stand for it.
func (h *History) Alone(run Run) bool {
	other := func(each doneRun) bool { return each.of == run.StepOf && each.id != run.ID }
	return run.StepOf != "" && !h.Live(run) && !slices.ContainsFunc(h.done, other)
}

// resolve returns the one id that starts with prefix, and the places of that run's steps, or of that step.
func (h *History) resolve(prefix string) (id string, places []int, err error) {
	found := map[string][]int{}
	note := func(id string, places ...int) {
		if id != "" && len(id) >= len(prefix) && strings.EqualFold(id[:len(prefix)], prefix) {
			found[id] = append(found[id], places...)
		}
	}
	for place, each := range h.done {
		note(each.id, place)
		note(each.of, place)
	}
	for id := range h.live {
		note(id)
	}
	ids := sortedKeys(found)
	switch {
	case len(ids) == 0:
		return "", nil, fmt.Errorf("%w for run %.40q: it changed nothing, was in another workspace, or has expired",
			ErrNoRun, prefix)
	case len(ids) > 1 && !strings.EqualFold(ids[0], prefix):
		return "", nil, fmt.Errorf("%w: %.40q could be %s; give more of the id", ErrAmbiguous, prefix, listOf(ids))
	case len(found[ids[0]]) == 0:
		return "", nil, h.notEnded(ids[0])
	}
	return ids[0], found[ids[0]], nil
}

func (h *History) notEnded(id string) error {
	return &Conflict{Reason: fmt.Sprintf("run %s has not ended; wait for it, kill its job, or name one of its steps, "+
		"which end after two quiet seconds", inert.Line(id))}
}

// runsAt returns the runs at some places, which are in order.
func (h *History) runsAt(places []int) (runs Runs, err error) {
	for _, place := range slices.Backward(places) {
		run, err := h.At(place)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// Find returns the step, or the steps so far of the run, whose id starts with prefix.
func (h *History) Find(prefix string) (id string, runs Runs, err error) {
	id, places, err := h.resolve(prefix)
	if err == nil {
		runs, err = h.runsAt(places)
	}
	return id, runs, err
}

// Since returns what Find does, and everything that has ended since the first of that.
func (h *History) Since(prefix string) (id string, runs Runs, err error) {
	id, places, err := h.resolve(prefix)
	if err != nil {
		return "", nil, err
	}
	all := make([]int, slices.Max(places)+1)
	for place := range all {
		all[place] = place
	}
	runs, err = h.runsAt(all)
	return id, runs, err
}

// after returns the runs that ended after a time, and can be read.
func (h *History) after(since time.Time) (runs Runs) {
	for place := 0; place < len(h.done) && h.done[place].ended.After(since); place++ {
		if run, err := h.At(place); err == nil {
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

// latest returns the id that an undo without one means: the caller's last change that is still in force. If that is
// an undo which was interrupted, it returns that undo too.
func (h *History) latest(caller string) (id string, interrupted *Run, err error) {
	var last Run
	for place := range h.done {
		if last, err = h.At(place); err != nil {
			return "", nil, err
		} else if h.isChoice(last, caller) {
			id = last.whole()
			break
		}
		last = Run{}
	}
	var doubt string
	switch live := h.liveRunSince(last.Ended, caller); {
	case h.journal.unrecorded().After(last.Ended):
		doubt = "the latest run that could write has no record"
	case live != "" || h.Live(last):
		doubt = fmt.Sprintf("the latest change is by run %s, which has not ended", inert.Line(cmp.Or(live, id)))
	case id == "":
		return "", nil, fmt.Errorf("%w to undo in %s; name a run that glovebox changes lists, or check that the run "+
			"had this workspace", ErrNoRun, inert.Line(h.journal.workspace))
	case last.Undoes != "":
		return last.Undoes, &last, nil
	case last.Job:
		doubt = fmt.Sprintf("the latest change is by run %s, which was a job", inert.Line(id))
	default:
		return id, nil, nil
	}
	return "", nil, &Conflict{Reason: "nothing was undone, because " + doubt + h.choices(caller)}
}

// isChoice reports whether an undo without an id could mean a run.
func (h *History) isChoice(run Run, caller string) bool {
	return !h.undone[run.ID] && (caller == "" || run.Caller == caller) &&
		(run.Undoes == "" && run.ChangedAnything() || run.Undoes != "" && run.Interrupted)
}

// choices lists the last few changes that are in force.
func (h *History) choices(caller string) string {
	const most = 5
	var lines []string
	for place := 0; place < len(h.done) && len(lines) < most; place++ {
		if run, err := h.At(place); err == nil && run.Undoes == "" && h.isChoice(run, caller) {
			id := run.ID
			if h.Alone(run) {
				id = run.StepOf
			}
			lines = append(lines, fmt.Sprintf("%s (%s)", inert.Line(id), inert.Line(cmp.Or(run.Label, run.Tool))))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "; name the one to undo: " + strings.Join(lines, ", ")
}
