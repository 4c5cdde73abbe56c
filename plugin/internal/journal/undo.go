package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// An Undo asks for a run to be taken back.
type Undo struct {
	// Header is the undo's own.
	Header
	// Run is an id, or its start. If it is empty, the last change that is in force is meant: of Header.Caller, if that
	// is set.
	Run string
	// Onward asks for everything since Run to be taken back too. If Header.Caller is set, all that must be its own.
	Onward bool
	// Paths, if any, are the only files and folders to put back.
	Paths []string
	// Check, if set, can refuse the undo before it touches anything.
	Check func([]workspace.Restore) error
}

// An Undone is the outcome of an undo, which is a run in its turn.
type Undone struct {
	Run
	// Notes say what was left as it is, and why.
	Notes []string
}

// A Conflict is the error for an undo that might destroy someone's work. Nothing was touched.
type Conflict struct {
	// Paths, if any, hold work that is not the run's.
	Paths   []string
	message string
}

func (c *Conflict) Error() string { return c.message }

// conflict returns a Conflict that says why nothing was undone.
func conflict(paths []string, reason string, args ...any) error {
	return &Conflict{sortedSet(paths), "nothing was undone, because " + fmt.Sprintf(reason, args...)}
}

// ErrRefused means that an undo cannot be done as it was asked for. Nothing was touched.
var ErrRefused = errors.New("nothing was undone")

func listOf(paths []string) string {
	const most = 20
	paths = sortedSet(paths)
	var shown []string
	for _, path := range paths[:min(len(paths), most)] {
		shown = append(shown, inert.Line(path))
	}
	if len(paths) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(paths)-most))
	}
	return strings.Join(shown, ", ")
}

// Undo puts back what runs changed, as far as files lets it write. It checks everything before it touches anything.
// If it is interrupted, asking for the same again finishes it.
func (j Journal) Undo(ctx context.Context, request Undo, files policy.Files) (Undone, error) {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return Undone{}, fmt.Errorf("cannot use the journal: %w", err)
	}
	lock := flock.New(filepath.Join(j.dir, lockName))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return Undone{}, fmt.Errorf("cannot lock the journal: %w", err)
	}
	defer lock.Close()

	h, err := j.History(files)
	if err != nil {
		return Undone{}, err
	}
	p := newPlan(h)
	defer p.tree.close()
	r := j.Begin(request.Header, p.unhidden)
	runs, err := h.runsToUndo(&request, &r.step.run)
	if err != nil {
		return Undone{}, err
	}
	if err := p.rewindAll(runs, request.Paths, &r.step.run); err != nil {
		return Undone{}, err
	}
	placed, err := p.check()
	i := slices.IndexFunc(runs, func(run Run) bool { return run.Irreversible != "" && run.Undoes == "" })
	if err == nil && i >= 0 && len(request.Paths) == 0 {
		err = fmt.Errorf("%w, because %s; name the paths to put back", ErrRefused, inert.Line(runs[i].Irreversible))
	}
	if err == nil && request.Check != nil {
		err = request.Check(p.restores(placed))
	}
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return Undone{}, err
	}
	if len(runs) == 0 {
		return Undone{Run: r.step.run}, nil
	}
	// The plan has all that is needed of the entries, and the undo's own record is about to take as much memory.
	for i := range runs {
		runs[i].Entries = nil
	}
	h.loaded = nil
	return p.apply(context.WithoutCancel(ctx), r, placed, runs)
}

// rewindAll takes runs back in the plan, the last first.
func (p *plan) rewindAll(runs Runs, only []string, own *Run) error {
	unused, partial := slices.Clone(only), false
	for _, run := range slices.Backward(runs) {
		entries := run.Entries
		if len(only) > 0 && !slices.Contains(own.Resumes, run.ID) {
			entries = run.entriesAt(only)
			partial = partial || countMatters(entries) < countMatters(run.Entries)
			for _, e := range entries {
				unused = slices.DeleteFunc(unused, func(path string) bool { return e.changed() && e.isWithin(path) })
			}
		}
		for _, e := range entries {
			for _, path := range []string{string(e.Path), e.finalPath()} {
				judged := p.unhidden.CheckWrite(path)
				if judged.Allowed && (topOf(p.tree.roots, path) == "" || path != filepath.Clean(path)) {
					judged = policy.Verdict{Reason: "it is outside the workspace; the operator can add it with --write"}
				}
				if !judged.Allowed && e.matters() {
					return &policy.Denial{Path: inert.Line(path), Reason: judged.Reason}
				}
			}
		}
		p.rewind(run, entries)
	}
	if len(unused) > 0 && len(runs) > 0 {
		return fmt.Errorf("%w, because run %s did not change %s, or only moved a folder above it", ErrRefused,
			own.Undoes, listOf(unused))
	}
	if partial {
		own.UndoesPaths = asNames(only)
	}
	return nil
}

// check completes a plan. It returns the nodes that change, unless something is in the way.
func (p *plan) check() ([]*node, error) {
	if len(p.conflicts) == 0 {
		p.refreshReplaced(p.place())
		p.keepObjects()
	}
	for _, n := range slices.Concat(p.found, p.place()) {
		removed := n.path == "" && n.present.Type == file
		if removed || n.Type == file && n.restored {
			if n.origin != "" && !n.mayBeOpen && (removed || n.rewritten()) && p.tree.hasWriter(n.origin) {
				p.busy = append(p.busy, n.origin)
			}
			p.checkCompanions(n)
		}
	}
	switch {
	case len(p.conflicts) > 0:
		return nil, conflict(p.conflicts, "these have changed since the run changed them: %s; undo the later runs "+
			"too, or name only the other paths", listOf(p.conflicts))
	case len(p.busy) > 0:
		return nil, conflict(p.busy, "a program has these open for writing: %s; stop it, or name only the other paths",
			listOf(p.busy))
	case len(p.lost) > 0:
		return nil, fmt.Errorf("%w, because the journal has no copy of %s; name only the other paths",
			ErrRefused, listOf(p.lost))
	}
	p.chooseTimes(p.place())
	placed := slices.DeleteFunc(p.place(), func(n *node) bool { return !n.changes() })
	return placed, p.checkPolicy(placed)
}

// checkPolicy refuses to write or move what is now hidden or not writable.
func (p *plan) checkPolicy(placed []*node) error {
	files := p.history.files
	for _, n := range placed {
		paths := []string{n.path, cmp.Or(n.origin, n.path)}
		if n.Type == folder && n.moves() {
			// What is hidden or read-only by its path would no longer be so at another.
			paths = append(paths, slices.DeleteFunc(slices.Concat(files.Hidden, files.Private, files.Read),
				func(path string) bool { return !hostpath.Within(n.origin, path) })...)
		}
		for _, path := range paths {
			if verdict := files.CheckWrite(path); !verdict.Allowed {
				return &policy.Denial{Path: inert.Line(path), Reason: verdict.Reason}
			}
		}
	}
	return nil
}

// restores describes a plan for whoever judges it.
func (p *plan) restores(placed []*node) (all []workspace.Restore) {
	for _, n := range p.found {
		if n.path == "" && p.history.files.CheckWrite(n.origin).Allowed &&
			(!n.isOverwritten() || n.home.path != n.home.origin) {
			all = append(all, workspace.Restore{Path: n.origin, Mode: n.present.typeBits(), Absent: true})
		}
	}
	for _, n := range placed {
		restore := workspace.Restore{Path: n.path, Mode: n.typeBits(), Content: func() ([]byte, error) {
			if n.Type == link {
				return []byte(n.Target), nil
			}
			return p.read(n)
		}}
		if n.moves() {
			restore.From = n.origin
		}
		all = append(all, restore)
	}
	return all
}

// apply carries a plan out, and has r record that.
func (p *plan) apply(ctx context.Context, r *Recorder, placed []*node, runs Runs) (Undone, error) {
	p.tree.close()
	p.tree.lends = toWrite
	a := &applier{p, ctx, r, placed, map[*node]string{}, &tree{roots: p.tree.roots, lends: toWrite}}
	defer a.second.close()
	r.step.open()
	if err := a.prepare(); err != nil {
		a.abandon()
		p.tree.close()
		r.abandon()
		return Undone{}, fmt.Errorf("nothing was undone: %w", err)
	}
	err := a.commit()
	p.tree.close()
	if err != nil {
		r.step.run.Interrupted = true
		err = fmt.Errorf("the undo stopped part way: %w; mend that, and ask for the same undo again to finish", err)
	}
	return Undone{r.Finish()[0], p.notes(runs)}, err
}

// abandon ends a run that has left nothing changed.
func (r *Recorder) abandon() {
	r.record(func(s *step) {
		s.tree.close()
		s.store.discard()
		r.finished = true
	})
}

func (p *plan) notes(runs Runs) (notes []string) {
	stays := slices.DeleteFunc(p.occupied, func(path string) bool { return p.lookup(path) == nil })
	if len(stays) > 0 {
		notes = append(notes, "undo: these folders stay, because later work is in them: "+listOf(stays))
	}
	if len(p.keptObjects) > 0 {
		notes = append(notes, "undo: the run's git objects stay, because later work may name them, in "+
			listOf(p.keptObjects))
	}
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.Missed != "" }); i >= 0 {
		notes = append(notes, "undo: the run may have changed more than was recorded, because "+runs[i].Missed)
	}
	return notes
}
