package journal

import "slices"

// A linkedFile is a file with several names. What is written under one shows under all, announced or not.
type linkedFile struct {
	// names are the slots at which it has been seen.
	names []*slot
	// last is the state in which the run last left it, or nothing while the run has it open.
	last state
}

// namesOf returns a slot, and the others at which its file has been seen.
func (s *step) namesOf(at *slot, present state) []*slot {
	known := s.linked[present.inode()]
	switch {
	case known == nil || present.Type != file:
		return []*slot{at}
	case slices.Contains(known.names, at):
		return known.names
	}
	return append(slices.Clone(known.names), at)
}

// noteLinked notes the state of a file at a slot, if it has or had other names.
func (s *step) noteLinked(at *slot, present state) {
	if present.isLinkedFile() && s.linked[present.inode()] == nil {
		s.linked[present.inode()] = &linkedFile{}
	}
	if known := s.linked[present.inode()]; known != nil && present.Type == file {
		known.names, known.last = s.namesOf(at, present), present
	}
}

// original returns a slot at which the step began with the file, if some such are not recorded yet. Once all are,
// the file may be gone, and its number given to another.
func (f *linkedFile) original(id inode) *slot {
	var first *slot
	var seen uint64
	for _, each := range f.names {
		if each.Before.Type == file && each.Before.inode() == id {
			if seen++; first == nil {
				first = each
			}
		}
	}
	if first == nil || seen >= first.Before.Links {
		return nil
	}
	return first
}

// inheritState gives a new slot the earlier state of its file, if that is known under another name.
func (s *step) inheritState(at *slot, path string) {
	present := at.Before
	known := s.linked[present.inode()]
	if known == nil || present.Type != file {
		s.noteLinked(at, present)
		return
	}
	first := known.original(present.inode())
	known.names = append(known.names, at)
	if first == nil {
		return
	}
	at.Before, at.Copy, at.Unread, at.Shared = first.Before, first.Copy, first.Unread, first.Shared
	if known.last.Type == absent {
		at.opens, s.writing[at] = first.opens+1, true
	} else if !s.tree.statWithDigest(path).equivalent(known.last) {
		at.Shared = true
	}
}

// findOtherNames records the names, which nobody announced, of files that were changed under another. Only a walk can
// find them, so this alone takes longer in a larger workspace.
func (s *step) findOtherNames() {
	changed := map[inode]*slot{}
	for id, known := range s.linked {
		first := known.original(id)
		if first != nil && !known.last.equivalent(first.Before) {
			changed[id] = first
		}
	}
	for _, root := range s.roots {
		if len(changed) == 0 || topOf(s.roots, root) != root {
			continue
		}
		_ = s.tree.walk(root, func(path string) bool {
			present := s.tree.stat(path)
			if first := changed[present.inode()]; first != nil && s.find(path) == nil && s.canRecord(path) {
				at, last := s.slotAt(path), s.linked[present.inode()].last
				s.add(at, first.Before)
				at.Copy, at.Unread, at.Shared = first.Copy, first.Unread, first.Shared
				at.After, at.Settled = last, last.Type != absent
			}
			return present.Type == folder && s.canRecord(path)
		})
	}
}
