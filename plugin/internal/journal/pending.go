package journal

import (
	"context"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A question is a change that is being made.
type question struct {
	change     protocol.Change
	path, from *slot
	// present is what was at the change's path.
	present state
	// swaps says that the two slots change places if it succeeds.
	swaps bool
	// linked says that path's copy is the file itself.
	linked bool
}

// before prepares for a change, and reports whether there is anything to record of it.
func (s *step) before(ctx context.Context, change protocol.Change) bool {
	if !s.accepts(change.Path) {
		return false
	}
	present := s.tree.stat(change.Path)
	if change.Op == protocol.SetAttr && change.Attr == "mode" && change.Mode&0o7777 == present.Mode {
		return false
	}
	if change.Held {
		return s.hold(ctx, change.Path, present)
	}
	s.open()
	q := &question{change: change, present: present, path: s.capture(change.Path, present)}
	s.asked = append(s.asked, q)
	switch change.Op {
	case protocol.Write:
		s.keepContents(ctx, q.path, present, false)
		s.opening(q.path, present)
	case protocol.Create:
		s.opening(q.path, present)
	case protocol.Remove:
		q.linked = s.keepContents(ctx, q.path, present, true)
	case protocol.Link, protocol.Rename, protocol.Exchange:
		var source state
		if s.accepts(change.From) {
			source = s.tree.stat(change.From)
			q.from = s.capture(change.From, source)
		}
		if source.isLinkedFile() && source.sameFile(present) || hostpath.Within(change.From, change.Path) ||
			hostpath.Within(change.Path, change.From) {
			q.from = nil // The call does nothing, or fails.
		} else if change.Op == protocol.Rename {
			q.linked = s.keepContents(ctx, q.path, present, true)
		}
		// A file that the run made need not be followed, since an undo only removes it.
		q.swaps = q.from != nil && q.from.parent != nil && q.path.parent != nil && change.Op != protocol.Link &&
			(change.Op == protocol.Exchange || source.Type == folder || source.sameFile(q.from.Before))
		if q.from != nil {
			s.unsettle(q.from)
		}
		s.unsettle(q.path)
		if q.swaps {
			s.store.log(logLine{Swap: []name{name(change.From), name(change.Path)}, Moved: &source})
		}
		return true
	}
	s.unsettle(q.path)
	return true
}

// after hears what came of a change, and reports whether there was anything to record of it.
func (s *step) after(notice protocol.Notice) bool {
	switch {
	case notice.Op == protocol.Close:
		return s.closed(notice.Path, notice.Stamp)
	case !notice.Asked:
		return s.unasked(notice.Change)
	}
	asked := s.asked
	s.asked = nil
	for _, q := range asked {
		if q.change == notice.Change {
			s.conclude(q, notice.Errno == 0)
			continue
		}
		s.conclude(q, s.wasMade(q))
		s.closed(q.change.Path, protocol.Stamp{})
	}
	return len(asked) > 0
}

// wasMade finds out from the disk what came of a change.
func (s *step) wasMade(q *question) bool {
	if q.change.Op == protocol.Write || q.change.Op == protocol.Create {
		return true // It may have got some of the way.
	}
	present := s.tree.stat(q.change.Path)
	return present.Type != q.present.Type || present.inode() != q.present.inode() ||
		present.inode() == inode{} && !present.untouchedSince(q.present) || q.change.Op == protocol.SetAttr
}

func (s *step) conclude(q *question, made bool) {
	switch op := q.change.Op; {
	case !made:
		s.failed(q)
	case op == protocol.Remove:
		s.vacate(q.path)
		return
	case q.swaps:
		swap(q.from, q.path)
		if op == protocol.Rename {
			s.vacate(q.path)
			q.path = nil
		}
	case op == protocol.Rename && q.from != nil:
		s.transfer(q.from, q.path)
		q.from = nil
	case op == protocol.Create && s.tree.stat(q.change.Path).Type != file:
		s.stopWriting(q.path)
	case op == protocol.Link && (q.change.From == "" || s.writing[q.from]):
		present := s.tree.stat(q.change.Path)
		for _, each := range []*slot{q.from, q.path} {
			if each != nil {
				each.After = present
				s.join(each, present)
			}
		}
		s.opening(q.path, present)
	}
	for _, each := range []*slot{q.from, q.path} {
		if each != nil {
			s.settle(each)
		}
	}
}

// failed takes back what before did for a change that was not made.
func (s *step) failed(q *question) {
	change := q.change
	if q.swaps {
		s.store.log(logLine{Swap: []name{name(change.From), name(change.Path)}})
	}
	if q.linked {
		s.store.drop(q.path.Copy, q.path.Before)
		q.path.Copy, q.path.Unread = 0, true
	}
	if change.Op == protocol.Write || change.Op == protocol.Create {
		if q.path.opens--; q.path.opens == 0 {
			s.stopWriting(q.path)
		}
	}
}

// unasked records a change to something new, which has been made already.
func (s *step) unasked(change protocol.Change) bool {
	made := s.find(change.Path)
	if change.Op == protocol.Create || change.Op == protocol.Mkdir {
		if !s.accepts(change.Path) {
			return false
		}
		s.open()
		made = s.capture(change.Path, state{})
	}
	if made == nil {
		return false
	}
	const typeBits, regular = 0o170000, 0o100000
	if change.Op == protocol.Create && change.Mode&typeBits|regular == regular {
		s.opening(made, state{})
		s.unsettle(made)
	} else {
		s.settle(made)
	}
	return true
}
