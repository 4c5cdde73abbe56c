package journal

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// choose returns the runs that a request takes back, and names them in the undo's own record.
func (h *History) choose(request *Undo, own *Run) (chain Runs, err error) {
	if request.Run == "" {
		var interrupted *Run
		if request.Run, interrupted, err = h.latest(request.Caller); err != nil {
			return nil, err
		} else if interrupted != nil {
			request.Onward = slices.ContainsFunc(h.done, func(each doneRun) bool {
				named := each.id == request.Run || each.of == request.Run
				return !named && slices.Contains(interrupted.targets(), each.id)
			})
			for _, path := range interrupted.UndoesPaths {
				request.Paths = append(request.Paths, string(path))
			}
		}
	}
	if request.Onward {
		own.Undoes, chain, err = h.Since(request.Run)
		if err == nil {
			chain, err = h.netOfUndos(chain, request.Caller)
		}
	} else if own.Undoes, chain, err = h.Find(request.Run); err == nil && h.live[own.Undoes] != "" {
		err = h.notEnded(own.Undoes)
	} else if err == nil && own.Undoes != chain[0].ID && chain[len(chain)-1].Earlier >= len(chain) {
		err = fmt.Errorf("%w, because the journal lacks some steps of run %s; name the others, which glovebox changes "+
			"lists", ErrRefused, own.Undoes)
	} else {
		// An interrupted undo and the one that finished it are one, whichever is named.
		for _, later := range h.read {
			finishes := len(chain) == 1 && slices.Contains(later.Resumes, chain[0].ID)
			if finishes && !later.Interrupted && !h.Undone(later) {
				chain[0] = later
			}
		}
		chain = slices.DeleteFunc(chain, h.Undone)
	}
	if err != nil {
		return nil, err
	}

	// An interrupted undo goes with the undo that finished it, and with the runs that it was taking back.
	ids := map[string]bool{}
	var finished []string
	for _, run := range chain {
		ids[run.ID], finished = true, append(finished, run.Resumes...)
	}
	for place := range h.done {
		if len(finished) == 0 && place >= len(h.read) {
			break
		}
		run, err := h.At(place)
		if i := slices.Index(finished, run.ID); i >= 0 {
			finished = slices.Delete(finished, i, i+1)
		} else if err == nil && run.Interrupted && !h.undone[run.ID] &&
			slices.ContainsFunc(run.targets(), func(id string) bool { return ids[id] }) {
			own.Resumes = append(own.Resumes, run.ID)
		} else {
			continue
		}
		if !ids[run.ID] {
			chain = append(chain, run)
		}
	}
	slices.SortStableFunc(chain, func(a, b Run) int { return a.Ended.Compare(b.Ended) })
	for _, run := range chain {
		if !slices.Contains(own.Resumes, run.ID) {
			own.Targets = append(own.Targets, run.ID)
		}
	}
	return chain, nil
}

// netOfUndos leaves out the undos among some runs together with what they took back, if that is among them too.
func (h *History) netOfUndos(runs Runs, caller string) (Runs, error) {
	if id := h.liveRunSince(runs[0].Started, ""); id != "" {
		return nil, h.notEnded(id)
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
			return nil, &Conflict{Reason: fmt.Sprintf("nothing was undone, because run %s, which came later, is "+
				"another caller's; undo your own runs one by one", inert.Line(run.ID))}
		}
	}
	return runs, nil
}

func countMatters(entries []*entry) (n int) {
	for _, e := range entries {
		if e.matters() {
			n++
		}
	}
	return n
}

// choose returns the entries at or below some paths, with the folders that must come back to hold them. A folder that
// moved comes back whole.
func (r Run) choose(only []string) []*entry {
	chosen := map[string]bool{}
	for _, path := range only {
		chosen[path] = true
	}
	isChosen := func(e *entry) bool { return within(chosen, string(e.Path)) || within(chosen, e.end()) }
	for grew := true; grew; {
		grew = false
		for _, e := range r.Entries {
			if e.To != "" && isChosen(e) && (!chosen[string(e.Path)] || !chosen[e.end()]) {
				chosen[string(e.Path)], chosen[e.end()], grew = true, true, true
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
