package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// A plan is all that an undo will do. Making one changes nothing.
type plan struct {
	run   Run
	files policy.Files
	index hostfs.Index
	// resuming says that an earlier undo of the run may have left paths half way.
	resuming bool

	steps     []step  // in order of path
	retimes   []entry // need their time back, and nothing else
	conflicts []string
	// occupied holds the run's folders that stay, because later work is in them.
	occupied []string
	// keptObjects holds the git folders in which the run's objects stay.
	keptObjects []string
}

// A step takes one path from its present state to its earlier one.
type step struct {
	entry
	present state
}

func (p *plan) make(only []string) error {
	entries, err := p.run.choose(only)
	if err != nil {
		return err
	}
	t := &tree{roots: p.files.Write, need: toRead}
	defer t.close()
	for _, e := range entries {
		if err := p.consider(t, e); err != nil {
			return err
		}
	}
	p.checkObjects(t)
	p.checkEmptied(t)
	p.checkParents(t)
	if len(p.conflicts) > 0 {
		slices.Sort(p.conflicts)
		return &Conflict{Paths: slices.Compact(p.conflicts)}
	}
	var lost []string
	for _, s := range p.steps {
		if s.lost() || s.Copy != 0 && !p.run.hasCopy(s.entry) {
			lost = append(lost, string(s.Path))
		}
	}
	if len(lost) > 0 {
		return fmt.Errorf("%w, because the journal has no copy of %s; name only the other paths",
			ErrRefused, listOf(lost))
	}
	return nil
}

// choose returns the entries at or below some paths, with the folders that must come back to hold them.
func (r Run) choose(only []string) ([]entry, error) {
	if len(only) == 0 {
		return r.Entries, nil
	}
	chosen := map[string]bool{}
	for _, path := range only {
		chosen[path] = true
	}
	used, above := map[string]bool{}, map[string]bool{}
	var entries []entry
	for _, e := range slices.Backward(r.Entries) {
		path := string(e.Path)
		wanted := above[path] && e.After.Type != folder
		for at, below := path, ""; at != below; at, below = filepath.Dir(at), at {
			if chosen[at] {
				wanted, used[at] = true, used[at] || e.changed()
			}
		}
		if wanted {
			entries = append(entries, e)
			above[filepath.Dir(path)] = above[filepath.Dir(path)] || e.Before.Type != absent
		}
	}
	if unused := slices.DeleteFunc(slices.Clone(only), func(path string) bool { return used[path] }); len(unused) > 0 {
		return nil, fmt.Errorf("%w, because run %s did not change %s", ErrRefused, r.ID, listOf(unused))
	}
	slices.Reverse(entries)
	return entries, nil
}

// consider decides what one entry needs.
func (p *plan) consider(t *tree, e entry) error {
	path := string(e.Path)
	if err := p.checkWrite(e); err != nil {
		if e.changed() && !e.incidental() {
			return err
		}
		return nil
	}
	present := t.examine(path)
	switch {
	case p.resuming && e.Before.Type == folder && present.Type == folder:
		p.steps = append(p.steps, step{e, present})
	case !e.changed():
		if present.sameContents(e.After) && present.Modified == e.After.Modified {
			p.retimes = append(p.retimes, e)
		} else if e.After.Type == folder && present.Type == link {
			p.conflicts = append(p.conflicts, path)
		}
	case e.lost() && e.incidental():
	case present.equivalent(e.After) || p.resuming && p.halfWay(t, e, present):
		p.steps = append(p.steps, step{e, present})
	case !present.equivalent(e.Before) && !e.incidental():
		p.conflicts = append(p.conflicts, path)
	}
	return nil
}

// checkWrite asks the policy. Removing hooks and config that the run itself made, as git init does, plants nothing.
// Nor does putting back those that a sandbox could not protect in the first place.
func (p *plan) checkWrite(e entry) error {
	path := string(e.Path)
	files := p.index.Around(p.files, path)
	if e.Before.Type == absent || p.run.Unguarded {
		files.Protected = nil
	}
	verdict := files.CheckWrite(path)
	if verdict.Allowed && (topOf(files.Write, path) == "" || path != filepath.Clean(path)) {
		verdict = policy.Verdict{Reason: "it is outside the workspace; the operator can add it with --write"}
	}
	if !verdict.Allowed {
		return &policy.Denial{Path: inert.Line(path), Reason: verdict.Reason}
	}
	return nil
}

// halfWay reports whether a path is as an interrupted step could have left it. Such a state holds nobody's work.
func (p *plan) halfWay(t *tree, e entry, present state) bool {
	switch present.Type {
	case absent:
		return true
	case folder:
		return e.After.Type == folder
	case file:
		if e.Copy != 0 {
			return t.startsCopy(string(e.Path), copyPath(p.run.dir, e.Copy))
		}
	}
	return present.sameContents(e.Before)
}

// checkEmptied finds the folders that are to go but hold something that is not.
func (p *plan) checkEmptied(t *tree) {
	going := map[string]bool{}
	var steps []step
	for _, s := range slices.Backward(p.steps) {
		path := string(s.Path)
		if s.present.Type == folder && s.Before.Type != folder {
			names, err := t.names(path)
			stays := func(base string) bool { return !going[filepath.Join(path, base)] }
			if err != nil || slices.ContainsFunc(names, stays) {
				if s.Before.Type == absent {
					p.occupied = append(p.occupied, path)
				} else {
					p.conflicts = append(p.conflicts, path)
				}
				continue
			}
		}
		going[path] = s.Before.Type == absent
		steps = append(steps, s)
	}
	slices.Reverse(steps)
	p.steps = steps
}

// checkParents finds the paths that are to come back into a folder that is gone.
func (p *plan) checkParents(t *tree) {
	isFolder := map[string]bool{}
	p.steps = slices.DeleteFunc(p.steps, func(s step) bool {
		path := string(s.Path)
		dir := filepath.Dir(path)
		if s.Before.Type != absent && topOf(t.roots, dir) != "" {
			if _, known := isFolder[dir]; !known {
				isFolder[dir] = t.stat(dir).Type == folder
			}
			if !isFolder[dir] {
				if !s.incidental() {
					p.conflicts = append(p.conflicts, dir)
				}
				return true
			}
		}
		isFolder[path] = s.Before.Type == folder
		return false
	})
}

// hasCopy reports whether an entry's copy is there and whole, which after a power cut it may not be.
func (r Run) hasCopy(e entry) bool {
	path := copyPath(r.dir, e.Copy)
	if info, err := os.Stat(path); err != nil || info.Size() != e.Before.Size {
		return false
	}
	if e.Before.SHA256 == "" {
		return true
	}
	data, err := os.ReadFile(path)
	return err == nil && digestOf(data) == e.Before.SHA256
}

// paths lists what the plan touches.
func (p *plan) paths() (paths []string) {
	for _, s := range p.steps {
		paths = append(paths, string(s.Path))
	}
	for _, e := range p.retimes {
		paths = append(paths, string(e.Path))
	}
	return paths
}

func (p *plan) notes() (notes []string) {
	if len(p.occupied) > 0 {
		slices.Sort(p.occupied)
		notes = append(notes, "undo: these folders stay, because later work is in them: "+listOf(p.occupied))
	}
	if len(p.keptObjects) > 0 {
		slices.Sort(p.keptObjects)
		notes = append(notes, "undo: the run's git objects stay, because later work may name them, in "+
			listOf(p.keptObjects))
	}
	if p.run.Missed != "" {
		notes = append(notes, "undo: the run may have changed more than was recorded, because "+p.run.Missed)
	}
	return notes
}
