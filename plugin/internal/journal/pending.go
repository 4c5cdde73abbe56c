package journal

import (
	"context"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A pendingChange has been announced, and its outcome is not known yet.
type pendingChange struct {
	change     protocol.Change
	path, from *slot
	// present is what was at the change's path.
	present state
	// swaps says that the two slots change places if it succeeds.
	swaps bool
	// linked says that path's copy is the file itself.
	linked bool
}

// opensFile reports whether a change gives the run a regular file to write to.
func opensFile(change protocol.Change) bool {
	const typeBits, regular = 0o170000, 0o100000
	return change.Op == protocol.Write || change.Op == protocol.Create && change.Mode&typeBits|regular == regular
}

// before prepares for a change, and reports whether there is anything to record of it.
func (s *step) before(ctx context.Context, change protocol.Change) bool {
	if !s.canRecord(change.Path) {
		return false
	}
	present := s.tree.stat(change.Path)
	if change.Op == protocol.SetAttr && change.Attr == "mode" && change.Mode&0o7777 == present.Mode {
		return false
	}
	if change.Held {
		return s.recordHeld(ctx, change.Path, present)
	}
	s.open()
	c := &pendingChange{change: change, present: present, path: s.capture(change.Path, present)}
	s.pending = append(s.pending, c)
	switch change.Op {
	case protocol.Write, protocol.Create:
		if s.keepContents(ctx, c.path, present, false); opensFile(change) {
			s.startWriting(c.path, present)
		}
	case protocol.Remove:
		c.linked = s.keepContents(ctx, c.path, present, true)
	case protocol.Link, protocol.Rename, protocol.Exchange:
		var source state
		if s.canRecord(change.From) {
			source = s.tree.stat(change.From)
			c.from = s.capture(change.From, source)
		}
		if source.isLinkedFile() && source.sameFile(present) || hostpath.Within(change.From, change.Path) ||
			hostpath.Within(change.Path, change.From) {
			c.from = nil // The call does nothing, or fails.
		} else if change.Op == protocol.Rename {
			c.linked = s.keepContents(ctx, c.path, present, true)
		}
		// A file that the run made need not be followed, since an undo only removes it.
		c.swaps = c.from != nil && c.from.parent != nil && c.path.parent != nil && change.Op != protocol.Link &&
			(change.Op == protocol.Exchange || source.Type == folder || source.sameFile(c.from.Before))
		if c.from != nil {
			s.unsettle(c.from)
		}
		s.unsettle(c.path)
		if c.swaps {
			s.store.log(logLine{Swap: []name{name(change.From), name(change.Path)}, Moved: &source})
		}
		return true
	}
	s.unsettle(c.path)
	return true
}

// after hears what came of a change, and reports whether there was anything to record of it.
func (s *step) after(notice protocol.Notice) bool {
	switch {
	case notice.Op == protocol.Close:
		return s.closed(notice.Path, notice.Stamp)
	case !notice.Asked:
		return s.recordUnasked(notice.Change)
	}
	pending := s.pending
	s.pending = nil
	for _, c := range pending {
		if c.change == notice.Change {
			s.conclude(c, notice.Errno == 0)
			continue
		}
		// The host writes by putting a new file in place, which is then the run's own and nobody else's.
		if c.path.seen == c.present.inode() {
			c.path.seen = inode{}
		}
		s.conclude(c, s.wasMade(c))
		s.closed(c.change.Path, protocol.Stamp{})
	}
	return len(pending) > 0
}

// wasMade finds out from the disk what came of a change.
func (s *step) wasMade(c *pendingChange) bool {
	if opensFile(c.change) {
		return true // It may have got some of the way.
	}
	present := s.tree.stat(c.change.Path)
	return present.Type != c.present.Type || present.inode() != c.present.inode() ||
		present.inode() == inode{} && !present.untouchedSince(c.present) || c.change.Op == protocol.SetAttr
}

// conclude updates the slots of a change once it is known whether it was made.
func (s *step) conclude(c *pendingChange, made bool) {
	switch op := c.change.Op; {
	case !made:
		s.failed(c)
	case op == protocol.Remove:
		s.vacate(c.path)
		return
	case c.swaps:
		swap(c.from, c.path)
		if op == protocol.Rename {
			s.vacate(c.path)
			c.path = nil
		}
	case op == protocol.Rename && c.from != nil:
		s.transfer(c.from, c.path)
		c.from = nil
	case op == protocol.Link && (c.change.From == "" || s.writing[c.from]):
		present := s.tree.stat(c.change.Path)
		for _, each := range []*slot{c.from, c.path} {
			if each != nil {
				each.After = present
				s.noteLinked(each, present)
			}
		}
		s.startWriting(c.path, present)
	}
	for _, each := range []*slot{c.from, c.path} {
		if each != nil {
			s.settle(each)
		}
	}
}

// failed takes back what before did for a change that was not made.
func (s *step) failed(c *pendingChange) {
	change := c.change
	if c.swaps {
		s.store.log(logLine{Swap: []name{name(change.From), name(change.Path)}})
	}
	if c.linked {
		s.store.drop(c.path.Copy, c.path.Before)
		c.path.Copy, c.path.Unread = 0, true
	}
	if opensFile(change) {
		if c.path.opens--; c.path.opens == 0 {
			s.stopWriting(c.path)
		}
	}
}

// recordUnasked records a change to something new, which the guest has made without asking.
func (s *step) recordUnasked(change protocol.Change) bool {
	made := s.find(change.Path)
	if change.Op == protocol.Create || change.Op == protocol.Mkdir {
		if !s.canRecord(change.Path) {
			return false
		}
		s.open()
		made = s.capture(change.Path, state{})
	}
	if made == nil {
		return false
	}
	if opensFile(change) {
		s.startWriting(made, state{})
		s.unsettle(made)
	} else {
		s.settle(made)
	}
	return true
}
