// Package changes follows what one call writes: it feeds the journal, holds the call to --disk, and sums the outcome
// up for a result. Programs, save_to, saveTo and uploads all go through a [Tracker].
package changes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxListed bounds the changes in a result.
const maxListed = 200

// Settings are the operator's.
type Settings struct {
	StateDir string
	NoUndo   bool
	// Disk is in bytes. Zero means no limit.
	Disk int64
	// Space is set for a tenant.
	Space *Space
}

// Journal returns the journal of a view's workspace.
func (s Settings) Journal(view workspace.View) journal.Journal {
	return journal.In(s.StateDir, view.Root)
}

// Watches reports whether a sandbox in this mode should announce its writes. Under read-only it does for the sake
// of denials. With neither a journal nor a limit, a program that may write pays nothing for either.
func (s Settings) Watches(mode policy.Mode) bool {
	return mode == policy.ReadOnly || mode == policy.WorkspaceWrite && (!s.NoUndo || s.Disk > 0)
}

// A Tracker follows one run. It is a guest's Watcher, and must be finished.
type Tracker struct {
	*journal.Recorder
	*quota
	view  workspace.View
	runID string
	space *Space
	// lists says that the result is to say what changed.
	lists bool
}

// Begin starts to follow a run. It touches no disk until the run does.
func (s Settings) Begin(view workspace.View, header journal.Header) *Tracker {
	var j journal.Journal
	if !s.NoUndo {
		j = s.Journal(view)
	}
	t := &Tracker{Recorder: j.Begin(header, view.Files()), view: view, runID: header.ID, space: new(Space)}
	t.lists = !s.NoUndo && view.Mode == policy.WorkspaceWrite
	t.quota = &quota{limit: s.Disk, recorder: t.Recorder}
	if view.Tenant {
		t.workspace, t.space = view.Root, s.Space
	}
	return t
}

// Unwatched says that a program is about to run whose writes nobody will announce.
func (t *Tracker) Unwatched() {
	t.lists = false
	t.Missed("its program's writes could not be watched")
}

// Saving records a file that the host is about to save at a real path, and the folders that it will make for it.
func (t *Tracker) Saving(ctx context.Context, path string) {
	t.makingFolders(ctx, path)
	t.Changing(ctx, path)
}

func (t *Tracker) makingFolders(ctx context.Context, path string) {
	var folders []string
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		folders = append(folders, dir)
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	for _, dir := range slices.Backward(folders) {
		t.Changing(ctx, dir)
	}
}

// Finish files the run in the journal, and returns what a result says of it.
func (t *Tracker) Finish() (effects result.Effects, notes []string) {
	run := t.Recorder.Finish()
	if !t.lists {
		return result.Effects{}, nil
	}
	return Describe(run)
}

// Describe returns what a result says of a run.
func Describe(run journal.Run) (effects result.Effects, notes []string) {
	all := List(run)
	effects = result.Effects{Changes: all[:min(len(all), maxListed)], ChangesOmitted: max(len(all)-maxListed, 0)}
	effects.Counts = result.CountChanges(all)
	reversible := run.Irreversible == "" || !run.ChangedAnything()
	if !reversible {
		notes = append(notes, "this run cannot be undone, because "+run.Irreversible)
	}
	if summary := Summary(run, all); summary != "" && reversible {
		effects.ChangesMarker = result.Marker("changed: %s; undo with run_id %s", summary, run.ID)
	} else if summary != "" {
		effects.ChangesMarker = result.Marker("changed: %s; it cannot be undone", summary)
	}
	if run.Missed != "" {
		effects.Changes, effects.ChangesOmitted, effects.Counts = nil, 0, nil
		notes = append(notes, "not all that this run changed is known, because "+run.Missed)
	}
	return effects, notes
}

// List returns every file and link that a run changed. It is never nil.
func List(run journal.Run) []result.Change {
	all := []result.Change{}
	for _, change := range run.Changes() {
		all = append(all, result.Change(change))
	}
	return all
}

// Summary names the first few of a run's changes, and says whether it touched git's history.
func Summary(run journal.Run, all []result.Change) string {
	const mostNamed, longestName = 10, 80
	var words []string
	for _, change := range all[:min(len(all), mostNamed)] {
		name := []rune(shorten(string(run.Workspace), change.Path))
		if len(name) > longestName {
			name = append([]rune{'…'}, name[len(name)-longestName:]...)
		}
		words = append(words, change.Sign()+string(name))
	}
	if len(all) > mostNamed {
		words = append(words, "and", strconv.Itoa(len(all)-mostNamed), "more")
	}
	summary := strings.Join(words, " ")
	switch {
	case !run.TouchedHistory():
		return summary
	case summary == "":
		return "git's history"
	}
	return summary + ", and git's history"
}

// shorten names a path from the workspace, if it lies there.
func shorten(root, path string) string {
	if relative, err := filepath.Rel(root, path); err == nil && hostpath.Within(root, path) {
		return filepath.ToSlash(relative)
	}
	return path
}
