package journal

import (
	"iter"
	"slices"
)

// A Change is what happened to one file or link.
type Change struct {
	Path string
	// Operation is create, update or delete.
	Operation string
}

// A netChange is what some runs did to each path, taken together.
type netChange map[string]*pair

// A pair is a path before the first of some runs and after the last.
type pair struct{ before, after side }

// A side is what a path held at one end of a pair.
type side struct {
	state
	// Sides with the same contents have one of these. It is nil where there is no file or link.
	*contents
}

// contents follows a file's bytes from run to run.
type contents struct {
	// first and last are where they were first and last seen.
	first, last string
	// copy is where a run kept them, if one has replaced them.
	copy string
}

func newSide(path string, s state) side {
	if s.Type != file && s.Type != link && s.Type != unknown {
		return side{}
	}
	return side{s, &contents{first: path, last: path}}
}

// add folds in a run that came later.
func (n netChange) add(run Run) {
	arrived := map[string]side{}
	leave := func(path string, before state) side {
		known := n[path]
		if known == nil {
			known = &pair{before: newSide(path, before)}
			known.after, n[path] = known.before, known
		}
		found := known.after
		if known.after = (side{}); found.contents == nil {
			return newSide(path, before)
		}
		// Of a file that only went along with its folder, nothing was known but that it is there.
		if known.before.contents == found.contents && known.before.state == movedWithFolder {
			known.before.state = before
		}
		return found
	}
	for _, e := range run.Entries {
		if e.Unfinished {
			continue
		}
		var found side
		if e.Before.Type != absent {
			found = leave(string(e.Path), e.Before)
		}
		after := newSide(e.finalPath(), e.After)
		if e.Intact && found.contents != nil {
			after.contents, found.last = found.contents, e.finalPath()
		} else if found.contents != nil && e.Before.Type == file && e.Copy != 0 && e.Patch == nil {
			found.copy = copyPath(run.dir, e.Copy)
		}
		if after.contents != nil {
			arrived[e.finalPath()] = after
		}
		run.eachMoved(e, func(from, to string) bool {
			arrived[to] = leave(from, movedWithFolder)
			arrived[to].last = to
			return true
		})
	}
	for path, after := range arrived {
		if n[path] == nil {
			n[path] = &pair{}
		}
		n[path].after = after
	}
}

// movedWithFolder stands for the state of a file of which it is only known that it moved with its folder.
var movedWithFolder = state{Type: file, Size: -1}

func (runs Runs) net() netChange {
	n := netChange{}
	for _, run := range runs {
		n.add(run)
	}
	// A file that a step left open is listed with that step, unless the one that closed it is here too.
	for _, run := range runs {
		for _, e := range run.Entries {
			if path := string(e.Path); e.Unfinished && n[path] == nil {
				n[path] = &pair{newSide(path, e.Before), newSide(path, e.After)}
			}
		}
	}
	return n
}

func isListed(path string) bool {
	_, inGit := gitPath(path)
	return !inGit && !Bytecode(path)
}

// operation returns "" if the path is as it was.
func (p *pair) operation() string {
	switch before, after := p.before, p.after; {
	case before.contents == nil && after.contents == nil:
		return ""
	case before.contents == nil:
		return "create"
	case after.contents == nil:
		return "delete"
	case before.Mode == after.Mode && before.GID == after.GID && p.sameContents():
		return ""
	}
	return "update"
}

func (p *pair) sameContents() bool {
	before, after := p.before.state, p.after.state
	if p.before.contents == p.after.contents {
		return true
	}
	if before.Type == file && before.SHA256 == "" && after.SHA256 != "" && before.Size == after.Size {
		if data, err := p.before.readCopy(); err == nil {
			before.SHA256 = digestOf(data)
		}
	}
	return before != movedWithFolder && (before.Type != file || before.SHA256 != "") && before.sameContents(after)
}

func (n netChange) changes(yield func(Change) bool) bool {
	for _, path := range sortedKeys(n) {
		if operation := n[path].operation(); operation != "" && isListed(path) && !yield(Change{path, operation}) {
			return false
		}
	}
	return true
}

// Changes yields the files and links that the runs left different, without bytecode caches and what is inside .git.
// They are in no certain order.
func (runs Runs) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		if len(runs) != 1 || !runs[0].movesAreApart() {
			runs.net().changes(yield)
			return
		}
		// Only the entries that share a path need to be taken together. The rest, and the files of a moved folder, are
		// not held in memory again.
		run, shared := runs[0], map[name]bool{}
		for i, e := range run.Entries {
			if e.To != "" || i > 0 && run.Entries[i-1].Path == e.Path {
				shared[e.Path], shared[e.To] = true, true
			}
		}
		together := Run{dir: run.dir}
		for _, e := range run.Entries {
			going := true
			if e.Before.Type == folder && e.To != "" {
				going = run.eachMoved(e, func(from, to string) bool {
					return (!isListed(from) || yield(Change{from, "delete"})) &&
						(!isListed(to) || yield(Change{to, "create"}))
				})
			} else if shared[e.Path] {
				together.Entries = append(together.Entries, e)
			} else {
				going = Runs{{dir: run.dir, Entries: []*entry{e}}}.net().changes(yield)
			}
			if !going {
				return
			}
		}
		Runs{together}.net().changes(yield)
	}
}

// movesAreApart reports whether nothing took the place of a moved folder, and it took the place of nothing.
func (r Run) movesAreApart() bool {
	sources, targets := map[string]bool{}, map[string]bool{}
	for _, e := range r.Entries {
		if e.Before.Type == folder && e.To != "" {
			sources[string(e.Path)], targets[e.finalPath()] = true, true
		}
	}
	return !slices.ContainsFunc(r.Entries, func(e *entry) bool {
		return e.Before.Type != absent && within(targets, string(e.Path)) ||
			e.After.Type != absent && within(sources, e.finalPath())
	})
}
