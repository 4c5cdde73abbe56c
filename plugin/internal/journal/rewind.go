package journal

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// rewind takes back some entries of a run. Each moved path is described as it was before or after all of them, so what
// the run left is first taken out, from the leaves up, and then what it found is put in, from the top down.
func (p *plan) rewind(run Run, entries []*entry) {
	p.started, p.rewound[run.ID] = run.Started, true
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !p.needsRewind(run, e) })
	// A folder that the run made must stay if someone else's file is to come back into it.
	needed := map[string]bool{}
	for _, e := range entries {
		if e.Before.Type != absent {
			needed[filepath.Dir(string(e.Path))] = true
		}
	}
	for _, e := range entries {
		if e.Before.Type == folder {
			delete(needed, string(e.Path))
		}
		if isIndex(e.finalPath()) && e.After.Type == file && e.matters() {
			p.restaged[e.finalPath()] = max(e.After.Modified, run.Started.UnixNano())
		}
	}

	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(b.finalPath(), a.finalPath()) })
	type arrival struct {
		*entry
		node *node
	}
	var arrivals []arrival
	for _, e := range entries {
		var left *node
		if e.After.Type != absent {
			dir, base := p.locate(e.finalPath())
			left = p.child(dir, base)
			switch {
			case left == nil:
			case e.To == "" && e.Before.Type == e.After.Type:
				dir.put(base, p.revert(run, e, left))
				continue
			case left.Type == folder && e.To == "" && (needed[e.finalPath()] || !p.isEmpty(left)):
				p.occupied = append(p.occupied, e.finalPath())
			default:
				dir.put(base, nil)
			}
		}
		if e.Before.Type != absent && e.Before.Type != special {
			arrivals = append(arrivals, arrival{e, left})
		}
	}

	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.Path, b.Path) })
	for _, each := range arrivals {
		path := string(each.Path)
		dir, base := p.locate(path)
		switch there := p.child(dir, base); {
		case dir == nil:
			p.addConflict(each.entry, filepath.Dir(path))
		case there == nil:
			n := p.revert(run, each.entry, each.node)
			n.restored, n.deleted = true, each.After.Type == absent || each.To != ""
			dir.put(base, n)
		case each.To != "" || !p.isAsBefore(run, each.entry):
			p.addConflict(each.entry, path)
		}
	}
}

func (p *plan) isEmpty(dir *node) bool {
	names, err := p.namesIn(dir)
	return err == nil && len(names) == 0
}

func (p *plan) addConflict(e *entry, path string) {
	if !e.onlyCache() {
		p.conflicts = append(p.conflicts, path)
	}
}

// needsRewind reports whether there is anything to take back of an entry, and notes a conflict if that cannot be done.
func (p *plan) needsRewind(run Run, e *entry) bool {
	if !e.matters() && (!p.history.files.CheckWrite(string(e.Path)).Allowed || e.lacksCopy()) {
		return false
	}
	left := p.lookup(e.finalPath())
	if e.Unfinished {
		if p.matches(left, e.finalPath(), e.Before) {
			return false
		} else if p.tree.hasWriter(e.finalPath()) {
			p.busy = append(p.busy, e.finalPath())
		} else {
			p.addConflict(e, e.finalPath())
		}
		return false
	}
	if !e.changed() {
		if left != nil && left.Modified == e.After.Modified && left.Size == e.After.Size {
			left.Modified = e.Before.Modified
		}
		return false
	}
	if !e.Shared && (e.After.Type == absent || p.matches(left, e.finalPath(), e.After)) {
		return true
	}
	if !p.isAsBefore(run, e) || e.To != "" && left != nil {
		p.addConflict(e, e.finalPath())
	}
	return false
}

// isAsBefore reports whether a path is as it was before a run already, after an undo of some paths or by someone's own
// hand. It is not if another run made it so, since undoing that one would then bring this one's work back.
func (p *plan) isAsBefore(run Run, e *entry) bool {
	path := string(e.Path)
	if !p.matches(p.lookup(path), path, e.Before) {
		return false
	}
	left := p.workOfOthers(run)
	return !slices.Contains(left.types[path], e.Before.Type) && !within(left.moved, filepath.Dir(e.finalPath()))
}

// otherWork says what other runs have left at each path, and which folders they have moved.
type otherWork struct {
	types map[string][]string
	moved map[string]bool
}

func (p *plan) workOfOthers(run Run) otherWork {
	left, known := p.otherWork[run.ID]
	if known {
		return left
	}
	left = otherWork{map[string][]string{}, map[string]bool{}}
	for _, other := range p.history.after(run.Started) {
		if p.history.Undone(other) || p.rewound[other.ID] || slices.Contains(other.targets(), run.ID) ||
			other.runID() == run.runID() {
			continue
		}
		for _, e := range other.Entries {
			if e.matters() {
				left.types[e.finalPath()] = append(left.types[e.finalPath()], e.After.Type)
			}
			if e.To != "" {
				left.types[string(e.Path)] = append(left.types[string(e.Path)], absent)
				left.moved[string(e.Path)], left.moved[e.finalPath()] = true, true
			}
		}
	}
	p.otherWork[run.ID] = left
	return left
}

// revert returns what an entry's path held before the run. left is what the run left of it, if anything.
func (p *plan) revert(run Run, e *entry, left *node) *node {
	n := left
	// Writing into the file that the run wrote into also mends its other names, and keeps its extended attributes.
	inPlace := e.Before.sameFile(e.After) && left != nil && left.present.Links <= max(e.Before.Links, e.After.Links)
	switch {
	case left == nil || left.Type != e.Before.Type:
		n = &node{}
	case e.Before.Type == folder || e.Before.Type == special:
	case e.Before.Type == link && e.Before.Target == e.After.Target:
	case e.Before.Type == file && (e.Intact || inPlace || e.Patch != nil):
	default:
		n = &node{}
	}
	earlier := e.Before
	switch copied := copyPath(run.dir, e.Copy); {
	case e.Before.Type == folder && n == left:
		earlier.Modified = n.Modified
	case e.Before.Type == file && e.Intact && n == left:
		if n.Modified != e.After.Modified {
			earlier.Modified = n.Modified // An undo gave it this time, for the sake of the next build.
		}
		earlier.SHA256, earlier.Staged = n.SHA256, n.Staged
	case e.Before.Type == unknown || e.Before.Type == file && !run.hasCopy(e):
		p.lost = append(p.lost, string(e.Path))
	case e.Before.Type == file && e.Patch != nil:
		n.patches, n.restored = append(n.patches, patch{copied, e.Patch, e.Before.Size}), true
	case e.Before.Type == file:
		n.base, n.patches, n.restored = copied, nil, true
	}
	// An interpreter keeps its files open between calls, when it is not using them.
	n.state, n.mayBeOpen = earlier, n.mayBeOpen || e.Open && run.StepOf == ""
	return n
}

// hasCopy reports whether an entry's copy is there and whole, which after a power cut it may not be.
func (r Run) hasCopy(e *entry) bool {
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
