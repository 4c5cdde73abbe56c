package journal

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

// finish stores the step, if it changed anything. If there is a deadline, what changed after it is not the step's work.
func (s *step) finish(deadline time.Time) Run {
	defer s.tree.close()
	s.tree.refresh()
	s.store.flush()
	if s.aborted {
		s.findUnreported(deadline)
	}
	s.findOtherNames()
	open := map[string]bool{}
	for _, at := range s.recorded {
		if !at.Settled && s.settleAtEnd(at, deadline) {
			open[at.path()] = true
		}
	}
	entries := s.entries()
	s.run.Entries = entries[:0]
	for _, e := range entries {
		e.Open = open[e.finalPath()]
		s.shrink(e)
		if !e.changed() {
			if e.Copy, e.Shared = 0, false; e.Before.Modified == e.After.Modified || e.Before.Type == folder {
				continue
			}
		}
		if e.Shared && s.run.Idle && e.Open {
			continue // An interpreter that only waits has not written it. An undo may have.
		}
		if e.lacksCopy() && !e.onlyCache() && s.run.Irreversible == "" {
			cause := cmp.Or(s.store.uncopied[string(e.Path)], errors.New("no copy could be made"))
			s.run.Irreversible = fmt.Sprintf("the earlier %s was not kept: %v", e.Path, cause)
		}
		s.run.Entries = append(s.run.Entries, e)
	}
	s.store.commit(&s.run)
	return s.run
}

// settleAtEnd settles a slot that the run was still changing, and reports whether its file is still open for writing.
func (s *step) settleAtEnd(at *slot, deadline time.Time) (open bool) {
	path := at.path()
	present := s.tree.stat(path)
	if s.writing[at] {
		open = s.tree.hasWriter(path)
		s.noteFile(at, present)
		if open {
			at.opens-- // That descriptor has not been counted as closed.
		}
		s.stopWriting(at)
	}
	if at.inSnapshot && open && present.untouchedSince(at.Before) {
		at.After, at.Unread = present, true
		return true
	} else if at.inSnapshot {
		s.claimSnapshot(at)
	}
	if !at.Unread || !present.sameFile(at.Before) {
		s.tree.digest(path, &present)
	}
	// Anyone's work in a folder touches it, and a file that is as it was holds nobody's.
	if changedAfter(present, deadline) && present.Type != folder && !present.equivalent(at.Before) {
		present = state{Type: unknown}
	}
	at.After = present
	return open
}

// changedAfter reports whether a state is newer than a deadline, if there is one.
func changedAfter(s state, deadline time.Time) bool {
	return !deadline.IsZero() && s.ctime > deadline.UnixNano()
}

// findUnreported records the new paths whose notices never came. They can lie only in or below folders that the run
// was filling, and are at most a little older than its last activity.
func (s *step) findUnreported(deadline time.Time) {
	since := s.store.lastActivity().Add(-time.Second).UnixNano()
	for dir, earlier := range s.filling {
		slices.Sort(earlier)
		top := dir.path()
		_ = s.tree.walk(top, func(path string) bool {
			_, old := slices.BinarySearch(earlier, name(filepath.Base(path)))
			if old && filepath.Dir(path) == top || !s.canRecord(path) {
				return false
			} else if at := s.find(path); at != nil {
				return at.Before.Type == absent && at.origin == path
			}
			if present := s.tree.stat(path); present.ctime < since || changedAfter(present, deadline) {
				return false
			}
			s.add(s.slotAt(path), state{})
			return true
		})
	}
}
