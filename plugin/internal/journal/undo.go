package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// An Undo asks for a run to be taken back.
type Undo struct {
	// Header is the undo's own.
	Header
	// Run is an id. If it is empty, the last run that changed anything is meant: of Header.Caller, if that is set.
	Run string
	// Paths, if any, are the only files and folders to put back.
	Paths []string
}

// An Undone is the outcome of an undo, which is a run in its turn.
type Undone struct {
	Run
	// Notes say what was left as it is, and why.
	Notes []string
}

// A Conflict is the error for an undo that would destroy later work. Nothing was touched.
type Conflict struct {
	// Paths have changed since the run.
	Paths []string
	// Running is the id of the run, if it has not ended.
	Running string
}

func (c *Conflict) Error() string {
	if c.Running != "" {
		return fmt.Sprintf("run %s has not ended; wait for it, or kill its job", inert.Line(c.Running))
	}
	return "nothing was undone, because these have changed since the run: " + listOf(c.Paths) +
		"; undo the later runs first, or name only the other paths"
}

// ErrRefused means that an undo cannot be done as it was asked for. Nothing was touched.
var ErrRefused = errors.New("nothing was undone")

func listOf(paths []string) string {
	const most = 20
	var shown []string
	for _, path := range paths[:min(len(paths), most)] {
		shown = append(shown, inert.Line(path))
	}
	if len(paths) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(paths)-most))
	}
	return strings.Join(shown, ", ")
}

// Undo puts back what a run changed, as far as files lets it write. It checks everything before it touches anything.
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

	if request.Run == "" {
		if err := j.chooseLast(&request, files); err != nil {
			return Undone{}, err
		}
	}
	target, err := j.Find(request.Run, files)
	if err != nil {
		return Undone{}, err
	}
	p := plan{run: target, files: files, index: hostfs.NewIndex(files), resuming: j.undoWasInterrupted(target, files)}
	if err := p.make(request.Paths); err != nil {
		return Undone{}, err
	}

	// The plan has judged git's protected paths, and what it does to them must be recorded.
	files.Protected = nil
	r := j.Begin(request.Header, files)
	r.run.Unguarded, r.run.Undoes = target.Unguarded, target.ID
	for _, path := range request.Paths {
		r.run.UndoesPaths = append(r.run.UndoesPaths, name(path))
	}
	if p.resuming {
		r.store.open(r.run, files)
	}
	r.record(p.paths(), func(t *tree, path string) { r.capture(ctx, t, path) })
	if ctx.Err() != nil {
		r.store.discard()
		return Undone{}, context.Cause(ctx)
	}
	if err = p.apply(); err != nil {
		r.run.Interrupted = true
		err = fmt.Errorf("the undo stopped part way: %w; mend that, and undo run %s again to finish", err, target.ID)
	}
	return Undone{r.Finish(), p.notes()}, err
}

// chooseLast names the run that a request without one means. If that is an undo which was interrupted, the request
// becomes the same undo.
func (j Journal) chooseLast(request *Undo, files policy.Files) error {
	finished := map[string]bool{}
	for run, err := range j.Runs(files) {
		switch {
		case err != nil:
			return err
		case request.Caller != "" && run.Caller != request.Caller:
		case run.Undoes != "" && run.Interrupted && !finished[run.Undoes]:
			request.Run = run.Undoes
			if len(request.Paths) == 0 {
				for _, path := range run.UndoesPaths {
					request.Paths = append(request.Paths, string(path))
				}
			}
			return nil
		case run.ChangedAnything():
			request.Run = run.ID
			return nil
		default:
			finished[run.Undoes] = true
		}
	}
	return fmt.Errorf("%w to undo in %s; name one that glovebox changes lists, or check that the run had this "+
		"workspace", ErrNoRun, inert.Line(j.workspace))
}

// undoWasInterrupted reports whether the last undo of target did not reach its end.
func (j Journal) undoWasInterrupted(target Run, files policy.Files) bool {
	for run, err := range j.Runs(files) {
		if err == nil && (run.Undoes == target.ID || run.ID == target.ID) {
			return run.Undoes == target.ID && run.Interrupted
		}
	}
	return false
}
