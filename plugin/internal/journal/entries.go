package journal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (s *step) entryOf(at *slot) *entry {
	return &entry{
		Path: name(at.origin), Before: at.Before, After: at.After, Copy: at.Copy,
		Shared: at.Shared, Overtaken: at.Overtaken,
	}
}

// entries turns the slots into entries, in order of path. A slot that has moved is a move if it still has its file or
// folder. Otherwise it is a removal in one place and a creation in another, which other slots may complete.
func (s *step) entries() []*entry {
	moved := map[string]bool{}
	for _, at := range s.recorded {
		if at.Before.Type == folder && at.After.Type == folder && at.origin != at.path() {
			moved[at.origin], moved[at.path()] = true, true
		}
	}
	isMoved := func(at *slot) bool { return at.origin != at.path() || within(moved, filepath.Dir(at.origin)) }
	for _, at := range s.recorded {
		if at.Before.Type == folder && at.After.Type == folder && isMoved(at) {
			at.Copy = s.listMoved(at)
		}
	}
	entries := slices.Grow(s.unfinished, len(s.recorded))
	halves := map[name]int{}
	addHalf := func(half *entry) {
		// One path in two different folders is not one entry.
		if i, found := halves[half.Path]; found && !within(moved, filepath.Dir(string(half.Path))) {
			e := entries[i]
			e.Before, e.After = cmp.Or(e.Before, half.Before), cmp.Or(e.After, half.After)
			e.Shared, e.Overtaken = e.Shared || half.Shared, e.Overtaken || half.Overtaken
			e.Copy = max(e.Copy, half.Copy)
			e.Intact = s.intact(e, false)
		} else if half.Before.Type != absent || half.After.Type != absent || half.Overtaken {
			halves[half.Path], entries = len(entries), append(entries, half)
		}
	}
	for _, at := range s.recorded {
		e := s.entryOf(at)
		if at.Before.sameFile(at.After) || at.Before.Type == folder && at.After.Type == folder {
			if e.Intact = s.intact(e, at.Unread); isMoved(at) {
				e.To = name(at.path())
			}
			entries = append(entries, e)
		} else {
			addHalf(&entry{Path: e.Path, Before: e.Before, Copy: e.Copy, Shared: e.Shared})
			addHalf(&entry{Path: name(at.path()), After: e.After, Shared: e.Shared, Overtaken: e.Overtaken})
		}
		at.record = nil // A large run is not held in memory twice.
	}
	s.recorded, s.writing = nil, nil
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries
}

// within reports whether path, or a folder above it, is in a set.
func within(set map[string]bool, path string) bool {
	for last := ""; len(set) > 0 && path != last; path, last = filepath.Dir(path), path {
		if set[path] {
			return true
		}
	}
	return false
}

// intact reports whether a file has the contents that it had. For a large one this goes by its time; see shrink.
func (s *step) intact(e *entry, unread bool) bool {
	before, after := e.Before, e.After
	switch {
	case before.Type != file || after.Type != file:
		return false
	case unread && before.sameFile(after):
		return true
	case before.Size != after.Size:
		return false
	case before.SHA256 == "" && after.SHA256 != "" && e.Copy != 0:
		data, err := os.ReadFile(copyPath(s.store.dir, e.Copy))
		return err == nil && digestOf(data) == after.SHA256
	case before.SHA256 != "" && after.SHA256 != "":
		return before.SHA256 == after.SHA256
	}
	return before.sameFile(after) && before.Modified == after.Modified
}

// listMoved stores the names of the files that went along with a folder, so that they can be listed later.
func (s *step) listMoved(dir *slot) int {
	f, number, err := s.store.create()
	if err != nil {
		s.noteMissed(fmt.Sprintf("the files of a renamed folder could not be listed (%v)", err))
		return 0
	}
	defer f.Close()
	list := bufio.NewWriter(f)
	var visit func(at *slot, path, relative string) error
	visit = func(at *slot, path, relative string) error {
		return s.tree.each(path, func(base string, kind fs.FileMode) error {
			var child *slot
			if at != nil {
				child = at.children[base]
			}
			switch {
			case child != nil && child.record != nil:
			case kind.IsDir():
				return visit(child, join(path, base), relative+base+"/")
			case kind.IsRegular() || kind == fs.ModeSymlink:
				_, _ = list.WriteString(relative + base + "\x00") // Flush reports it.
			}
			return nil
		})
	}
	if err := errors.Join(visit(dir, dir.path(), ""), list.Flush()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.noteMissed(fmt.Sprintf("the files of a renamed folder could not be listed (%v)", err))
	}
	return number
}

// eachMoved calls visit with the two paths of each file that went along with a folder, until it returns false.
func (r Run) eachMoved(e *entry, visit func(from, to string) bool) bool {
	if e.Before.Type != folder || e.Copy == 0 {
		return true
	}
	f, err := os.Open(copyPath(r.dir, e.Copy))
	if err != nil {
		return true
	}
	defer f.Close()
	for list := bufio.NewReader(f); ; {
		relative, err := list.ReadString(0)
		if err != nil {
			return true
		}
		relative = filepath.FromSlash(strings.TrimSuffix(relative, "\x00"))
		if !visit(join(string(e.Path), relative), join(e.finalPath(), relative)) {
			return false
		}
	}
}
