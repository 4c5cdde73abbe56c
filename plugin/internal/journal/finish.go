package journal

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// finish files the step, if it changed anything. What was touched after a deadline that is set is not its work.
func (s *step) finish(deadline time.Time) Run {
	defer s.tree.close()
	s.tree.refresh()
	s.store.flush()
	if s.cut {
		s.findUnannounced(deadline)
	}
	s.findOtherNames()
	open := map[string]bool{}
	for _, at := range s.recorded {
		if !at.Settled && s.observe(at, deadline) {
			open[at.path()] = true
		}
	}
	entries := s.entries()
	s.run.Entries = entries[:0]
	for _, e := range entries {
		e.Open = open[e.end()]
		s.shrink(&e)
		if !e.changed() {
			if e.Copy, e.Shared = 0, false; e.Before.Modified == e.After.Modified || e.Before.Type == folder {
				continue
			}
		}
		if e.Shared && s.run.Idle && e.Open {
			continue // An interpreter that only waits has not written it. An undo may have.
		}
		if e.lost() && !e.incidental() && s.run.Irreversible == "" {
			cause := cmp.Or(s.store.uncopied[string(e.Path)], errors.New("no copy could be made"))
			s.run.Irreversible = fmt.Sprintf("the earlier %s was not kept: %v", e.Path, cause)
		}
		s.run.Entries = append(s.run.Entries, e)
	}
	s.store.file(&s.run)
	return s.run
}

// observe settles a slot at which the run was still at work, and reports whether its file is still open for writing.
func (s *step) observe(at *slot, deadline time.Time) (open bool) {
	path := at.path()
	present := s.tree.stat(path)
	if s.writing[at] {
		open = s.tree.isWritten(path)
		s.noteFile(at, present)
		if open {
			at.opens-- // That descriptor has not been counted as closed.
		}
		s.stopWriting(at)
	}
	if at.spare && open && present.untouchedSince(at.Before) {
		at.After, at.Unread = present, true
		return true
	} else if at.spare {
		s.claimSpare(at)
	}
	if !at.Unread || !present.sameFile(at.Before) {
		s.tree.digest(path, &present)
	}
	// Anyone's work in a folder touches it, and a file that is as it was holds nobody's.
	if late(present, deadline) && present.Type != folder && !present.equivalent(at.Before) {
		present = state{Type: unknown}
	}
	at.After = present
	return open
}

func late(s state, deadline time.Time) bool {
	return !deadline.IsZero() && s.touched > deadline.UnixNano()
}

// findUnannounced records the new paths of which word was still on its way. They can lie only in or below folders
// that the run was filling, and are no older than its last word by much.
func (s *step) findUnannounced(deadline time.Time) {
	since := s.store.lastWord().Add(-time.Second).UnixNano()
	for dir, earlier := range s.filling {
		slices.Sort(earlier)
		top := dir.path()
		_ = s.tree.walk(top, func(path string) bool {
			_, old := slices.BinarySearch(earlier, name(filepath.Base(path)))
			if old && filepath.Dir(path) == top || !s.accepts(path) {
				return false
			} else if at := s.find(path); at != nil {
				return at.Before.Type == absent && at.origin == path
			}
			if present := s.tree.stat(path); present.touched < since || late(present, deadline) {
				return false
			}
			s.add(s.at(path), state{})
			return true
		})
	}
}

func (s *step) entryOf(at *slot) entry {
	return entry{
		Path: name(at.origin), Before: at.Before, After: at.After, Copy: at.Copy,
		Shared: at.Shared, Overtaken: at.Overtaken,
	}
}

// entries turns the slots into entries, in order of path. A slot that has moved is a move if it still has its file or
// folder. Otherwise it is a removal in one place and a creation in another, which other slots may complete.
func (s *step) entries() []entry {
	moved := map[string]bool{}
	for _, at := range s.recorded {
		if at.Before.Type == folder && at.After.Type == folder && at.origin != at.path() {
			moved[at.origin], moved[at.path()] = true, true
		}
	}
	entries := slices.Grow(s.unfinished, len(s.recorded))
	halves := map[name]int{}
	addHalf := func(half entry) {
		// One path in two different folders is not one entry.
		if i, found := halves[half.Path]; found && !within(moved, filepath.Dir(string(half.Path))) {
			e := &entries[i]
			e.Before, e.After = cmp.Or(e.Before, half.Before), cmp.Or(e.After, half.After)
			e.Shared, e.Overtaken = e.Shared || half.Shared, e.Overtaken || half.Overtaken
			e.Copy = max(e.Copy, half.Copy)
			e.Intact = s.intact(*e, false)
		} else if half.Before.Type != absent || half.After.Type != absent || half.Overtaken {
			halves[half.Path], entries = len(entries), append(entries, half)
		}
	}
	for _, at := range s.recorded {
		e, path := s.entryOf(at), at.path()
		if at.Before.sameFile(at.After) || at.Before.Type == folder && at.After.Type == folder {
			if at.origin != path || within(moved, filepath.Dir(path)) {
				e.To = name(path)
			}
			if e.Intact = s.intact(e, at.Unread); e.To != "" && at.Before.Type == folder {
				e.Copy = s.listMoved(at)
			}
			entries = append(entries, e)
			continue
		}
		addHalf(entry{Path: e.Path, Before: e.Before, Copy: e.Copy, Shared: e.Shared})
		addHalf(entry{Path: name(path), After: e.After, Shared: e.Shared, Overtaken: e.Overtaken})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Path, b.Path) })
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
func (s *step) intact(e entry, unread bool) bool {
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

// shrink cuts the copy of a large file down to the blocks that changed. If the file is still open, the whole copy is
// brought up to date and becomes a spare, so that the next run or step need not make another.
func (s *step) shrink(e *entry) {
	large, idle := min(e.Before.Size, e.After.Size) > maxDigested, e.Open && e.Intact
	if e.Before.Type != file || e.After.Type != file || e.Copy == 0 || !large && !idle {
		return
	}
	live, err := s.tree.openFile(e.end(), os.O_RDONLY)
	if err != nil {
		return
	}
	defer live.Close()
	if e.Open {
		writeBack(live)
	}
	// A copy that was linked, or that several names share, is not ours to change.
	flag, own := os.O_RDONLY, e.Before.sameFile(e.After) && e.Before.Links <= 1
	if own {
		flag = os.O_RDWR
	}
	kept, err := os.OpenFile(copyPath(s.store.dir, e.Copy), flag, 0)
	if err != nil {
		return
	}
	defer kept.Close()
	changed, err := differences(kept, live, max(e.Before.Size, e.After.Size))
	if err != nil || !s.tree.stat(e.end()).untouchedSince(e.After) {
		return
	}
	e.Intact = len(changed) == 0 && e.Before.Size == e.After.Size
	var size int64
	for _, each := range changed {
		size += each.To - each.From
	}
	if !own || size > e.Before.allocated/2 {
		return
	}
	whole := e.Copy
	if e.Copy = 0; !e.Intact {
		// The first span is there so that a file which only grew or shrank by zeros has a patch too.
		patch := append([]span{{}}, changed...)
		if e.Copy, err = s.store.write(context.Background(), kept, patch, e.Before.Size); err != nil {
			e.Copy = whole
			return
		}
		e.Patch = patch
	}
	if e.Open {
		s.store.spares = append(s.store.spares, spare{whole, e.end(), e.After, changed})
	}
}

// listMoved stores the names of the files that went along with a folder, so that they can be listed later.
func (s *step) listMoved(dir *slot) int {
	f, number, err := s.store.create()
	if err != nil {
		s.miss(fmt.Sprintf("the files of a renamed folder could not be listed (%v)", err))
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
		s.miss(fmt.Sprintf("the files of a renamed folder could not be listed (%v)", err))
	}
	return number
}

// moved calls visit with the two paths of each file that went along with a folder, until it returns false.
func (r Run) moved(e entry, visit func(from, to string) bool) bool {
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
		if !visit(join(string(e.Path), relative), join(e.end(), relative)) {
			return false
		}
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
