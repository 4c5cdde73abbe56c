package journal

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// runsToUndo returns the runs that a request takes back, and names them in the undo's own record.
func (h *History) runsToUndo(request *Undo, own *Run) (runs Runs, err error) {
	if request.Run == "" {
		if err := h.chooseLatest(request); err != nil {
			return nil, err
		}
	}
	own.Undoes, runs, err = h.Find(request.Run, request.Onward)
	switch {
	case err != nil:
	case request.Onward:
		runs, err = h.netOfUndos(runs, request.Caller)
	case h.live[own.Undoes] != "":
		err = notEnded(own.Undoes)
	case own.Undoes != runs[0].ID && runs[len(runs)-1].Earlier >= len(runs):
		err = fmt.Errorf("%w, because the journal lacks some steps of run %s; name the others, which glovebox changes "+
			"lists", ErrRefused, own.Undoes)
	default:
		// An interrupted undo and the one that finished it are one, whichever is named.
		for _, later := range h.loaded {
			finishes := len(runs) == 1 && slices.Contains(later.Resumes, runs[0].ID)
			if finishes && !later.Interrupted && !h.Undone(later) {
				runs[0] = later
			}
		}
		runs = slices.DeleteFunc(runs, h.Undone)
	}
	if err != nil {
		return nil, err
	}
	return h.withInterruptedUndos(runs, own), nil
}

// withInterruptedUndos adds the interrupted undos that one of the runs finished, and those that were taking one of them
// back, which the undo own now resumes.
func (h *History) withInterruptedUndos(runs Runs, own *Run) Runs {
	chosen, finished := map[string]bool{}, map[string]bool{}
	for _, run := range runs {
		chosen[run.ID] = true
		for _, id := range run.Resumes {
			finished[id] = true
		}
	}
	isChosen := func(id string) bool { return chosen[id] }
	for index := 0; index < len(h.done) && (index < len(h.loaded) || len(finished) > 0); index++ {
		run, err := h.At(index)
		resumes := err == nil && run.Interrupted && !h.Undone(run) && slices.ContainsFunc(run.targets(), isChosen)
		if (resumes || finished[run.ID]) && !chosen[run.ID] {
			runs = append(runs, run)
		}
		if resumes && !finished[run.ID] {
			own.Resumes = append(own.Resumes, run.ID)
		}
		delete(finished, run.ID)
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return a.Ended.Compare(b.Ended) })
	for _, run := range runs {
		if !slices.Contains(own.Resumes, run.ID) {
			own.Targets = append(own.Targets, run.ID)
		}
	}
	return runs
}

// netOfUndos leaves out the undos among some runs together with what they took back, if that is among them too.
func (h *History) netOfUndos(runs Runs, caller string) (Runs, error) {
	if id := h.liveRunSince(runs[0].Started, ""); id != "" {
		return nil, notEnded(id)
	}
	inForce := map[string]bool{}
	for _, run := range runs {
		inForce[run.ID] = true
	}
	for _, run := range slices.Backward(runs) {
		taken := slices.Concat(run.targets(), run.Resumes)
		reachesOut := slices.ContainsFunc(taken, func(id string) bool { return !inForce[id] })
		if inForce[run.ID] && run.tookBackAll() && !reachesOut {
			for _, id := range append(taken, run.ID) {
				delete(inForce, id)
			}
		}
	}
	runs = slices.DeleteFunc(runs, func(run Run) bool {
		return !inForce[run.ID] || caller != "" && run.Caller != caller && !run.ChangedAnything()
	})
	for _, run := range runs {
		if caller != "" && run.Caller != caller {
			return nil, conflict(nil, "run %s, which came later, is another caller's; undo your own runs one by one",
				inert.Line(run.ID))
		}
	}
	return runs, nil
}

// chooseLatest completes a request that has no id. It means the caller's last change that is still in force.
func (h *History) chooseLatest(request *Undo) error {
	var last Run
	caller := request.Caller
	for index := range h.done {
		if run, err := h.At(index); err != nil {
			return err
		} else if h.canBeLatest(run, caller) {
			last = run
			break
		}
	}
	id := last.runID()
	var doubt string
	switch live := h.liveRunSince(last.Ended, caller); {
	case h.journal.unrecorded().After(last.Ended):
		doubt = "the latest run that could write has no record"
	case live != "" || h.Live(last):
		doubt = fmt.Sprintf("the latest change is by run %s, which has not ended", inert.Line(cmp.Or(live, id)))
	case id == "" && len(h.done) > 0:
		return fmt.Errorf("%w that is left for you to undo; glovebox changes lists what is undone, and others' runs",
			ErrNoRun)
	case id == "":
		return fmt.Errorf("%w to undo in %s; check that the run had this workspace (runs under gVisor or "+
			"danger-full-access have no record)", ErrNoRun, inert.Line(h.journal.workspace))
	case last.Undoes != "":
		// That undo was interrupted, so it is asked for again.
		request.Run = last.Undoes
		request.Onward = slices.ContainsFunc(h.done, func(each doneRun) bool {
			return each.id != last.Undoes && each.of != last.Undoes && slices.Contains(last.targets(), each.id)
		})
		for _, path := range last.UndoesPaths {
			request.Paths = append(request.Paths, string(path))
		}
		return nil
	case last.Job:
		doubt = fmt.Sprintf("the latest change is by run %s, which was a job", inert.Line(id))
	default:
		request.Run = id
		return nil
	}
	return conflict(nil, "%s%s", doubt, h.choices(caller))
}

// canBeLatest reports whether an undo without an id could mean a run.
func (h *History) canBeLatest(run Run, caller string) bool {
	return !h.undone[run.ID] && (caller == "" || run.Caller == caller) &&
		(run.Undoes == "" && run.ChangedAnything() || run.Undoes != "" && run.Interrupted)
}

// choices lists the last few changes that are in force.
func (h *History) choices(caller string) string {
	const most = 5
	var lines []string
	for index := 0; index < len(h.done) && len(lines) < most; index++ {
		if run, err := h.At(index); err == nil && run.Undoes == "" && h.canBeLatest(run, caller) {
			id := run.ID
			if h.IsOnlyStep(run) {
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

func countMatters(entries []*entry) (n int) {
	for _, e := range entries {
		if e.matters() {
			n++
		}
	}
	return n
}

// entriesAt returns the entries at or below some paths, with the folders that must come back to hold them. A folder
// that moved comes back whole.
func (r Run) entriesAt(only []string) []*entry {
	chosen := map[string]bool{}
	for _, path := range only {
		chosen[path] = true
	}
	isChosen := func(e *entry) bool { return within(chosen, string(e.Path)) || within(chosen, e.finalPath()) }
	for grew := true; grew; {
		grew = false
		for _, e := range r.Entries {
			if e.To != "" && isChosen(e) && (!chosen[string(e.Path)] || !chosen[e.finalPath()]) {
				chosen[string(e.Path)], chosen[e.finalPath()], grew = true, true, true
			}
		}
	}
	above := map[name]bool{}
	var entries []*entry
	for _, e := range slices.Backward(r.Entries) {
		if isChosen(e) || above[e.Path] && e.After.Type != folder {
			entries = append(entries, e)
			if e.Before.Type != absent {
				above[name(filepath.Dir(string(e.Path)))] = true
			}
		}
	}
	return entries
}
