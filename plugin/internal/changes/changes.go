// Package changes follows what one call writes: it feeds the journal, holds the call to --disk, and sums the outcome
// up for a result. Programs, save_to, saveTo and uploads all go through a [Tracker].
package changes

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// How many changes are listed.
const (
	// MostListed is for a result, and MostNamed for a line of text.
	MostListed, MostNamed = 200, 10
	All                   = math.MaxInt
)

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

// A Tracker follows one run. It must be finished.
type Tracker struct {
	*journal.Recorder
	*quota
	view  workspace.View
	runID string
	space *Space
	// journal is the workspace's, even if this run is not recorded in it.
	journal journal.Journal
	// The run has created some files in a row in one folder.
	created   int
	createdIn string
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
	t.journal = s.Journal(view)
	t.lists = !s.NoUndo && view.Writable()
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

// Before is told of a change that is about to be made. If it returns an error, it must not be.
func (t *Tracker) Before(ctx context.Context, change protocol.Change) error {
	if !t.follows() {
		return ctx.Err()
	}
	switch change.Op {
	case protocol.Create, protocol.Write, protocol.Mkdir, protocol.Symlink:
		if !change.Held && !t.mayWrite(change.Path) {
			return syscall.EDQUOT
		}
	}
	return t.Recorder.Before(ctx, change)
}

// After is told what came of changes.
func (t *Tracker) After(notices protocol.Notices) {
	if t.follows() {
		t.Recorder.After(notices)
	}
}

// follows reports whether anything needs to know of a program's changes.
func (t *Tracker) follows() bool { return t.lists || t.Limited() }

// MayFill reports whether word of new paths in a folder may come only afterwards. That takes a list of its names, so
// for one that exists it pays only if many are being made. Calls must not overlap.
func (t *Tracker) MayFill(dir string, change protocol.Change) bool {
	const many = 16
	if !t.follows() {
		return true
	}
	if t.createdIn != dir {
		t.createdIn, t.created = dir, 0
	}
	if t.created++; change.Op != protocol.Mkdir && t.created < many {
		return false
	}
	t.Filling(dir)
	return true
}

// Saving records a file that someone is about to save at a real path, and the folders that they will make for it.
// Made must follow.
func (t *Tracker) Saving(ctx context.Context, path string) error {
	if err := t.makingFolders(ctx, path); err != nil {
		return err
	}
	return t.Recorder.Before(ctx, protocol.Change{Op: protocol.Write, Path: path})
}

func (t *Tracker) makingFolders(ctx context.Context, path string) error {
	dir := filepath.Dir(path)
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || dir == path {
		return nil
	}
	return cmp.Or(t.makingFolders(ctx, dir), t.Recorder.Before(ctx, protocol.Change{Op: protocol.Mkdir, Path: dir}))
}

// Finish files the run in the journal, and returns what a result says of it.
func (t *Tracker) Finish() (effects result.Effects, notes []string) {
	steps := t.Recorder.Finish()
	last := steps[len(steps)-1]
	if (t.view.Writable() || !t.view.Confined()) && (!t.lists || last.Missed != "" && len(last.Entries) == 0) {
		t.journal.NoteUnrecorded()
	}
	if !t.lists {
		return result.Effects{}, nil
	}
	return Describe(t.runID, steps)
}

// Describe returns what a result says of a run.
func Describe(id string, steps journal.Runs) (effects result.Effects, notes []string) {
	effects = Tally(steps.Changes(), MostListed)
	if summary := Summary(steps, effects); summary != "" && irreversible(steps) == "" {
		effects.ChangesMarker = result.Marker("changed: %s; undo with run_id %s", summary, id)
	} else if summary != "" {
		effects.ChangesMarker = result.Marker("changed: %s; it cannot be undone", summary)
	}
	if missed(steps) != "" {
		effects.Changes, effects.ChangesOmitted, effects.Counts = nil, 0, nil
	}
	return effects, Notes(steps)
}

// Notes says what the journal lacks of some runs.
func Notes(runs journal.Runs) (notes []string) {
	if reason := irreversible(runs); reason != "" {
		notes = append(notes, "this run cannot be undone, because "+reason)
	}
	if reason := missed(runs); reason != "" {
		notes = append(notes, "not all that this run changed is known, because "+reason)
	}
	return notes
}

func irreversible(runs journal.Runs) (reason string) {
	for _, run := range runs {
		if run.Irreversible != "" && run.ChangedAnything() {
			reason = cmp.Or(reason, run.Irreversible)
		}
	}
	return reason
}

func missed(runs journal.Runs) (reason string) {
	for _, run := range runs {
		reason = cmp.Or(reason, run.Missed)
	}
	return reason
}

// Tally counts changes, and keeps the first of them in order of path. The list is never nil.
func Tally(changes iter.Seq[journal.Change], most int) result.Effects {
	effects := result.Effects{Changes: []result.Change{}, Counts: &result.ChangeCounts{}}
	var last string
	trim := func() {
		slices.SortFunc(effects.Changes, func(a, b result.Change) int { return cmp.Compare(a.Path, b.Path) })
		if len(effects.Changes) > most {
			last, effects.Changes = effects.Changes[most].Path, effects.Changes[:most]
		}
	}
	total := 0
	for change := range changes {
		total++
		effects.Counts.Add(change.Operation)
		if last == "" || change.Path < last {
			effects.Changes = append(effects.Changes, result.Change(change))
		}
		if len(effects.Changes)/2 > most {
			trim()
		}
	}
	trim()
	effects.ChangesOmitted = total - len(effects.Changes)
	return effects
}

// Summary names the first few of a run's changes, and says whether it touched git's history.
func Summary(steps journal.Runs, effects result.Effects) string {
	const longestName = 80
	var words []string
	for _, change := range effects.Changes[:min(len(effects.Changes), MostNamed)] {
		name := []rune(shorten(string(steps[0].Workspace), change.Path))
		if len(name) > longestName {
			name = append([]rune{'…'}, name[len(name)-longestName:]...)
		}
		words = append(words, change.Sign()+string(name))
	}
	if more := len(effects.Changes) + effects.ChangesOmitted - len(words); more > 0 {
		words = append(words, "and", strconv.Itoa(more), "more")
	}
	summary := strings.Join(words, " ")
	switch {
	case !steps.TouchedHistory():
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
