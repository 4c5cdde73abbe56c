package journal

import (
	"context"
	"os"
	"slices"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// This file follows the files that a run has open for writing. It hears of no write to them, only of their close.

// startWriting notes that the run gets a descriptor for writing. What is written under one name shows under all.
func (s *step) startWriting(at *slot, present state) {
	for _, each := range s.namesOf(at, present) {
		if each == at || each.After.sameFile(present) {
			each.opens++
			each.Settled, each.After.SHA256, s.writing[each] = false, "", true
			if each != at {
				s.log(each)
			}
		}
	}
	if known := s.linked[present.inode()]; known != nil {
		known.last = state{}
	}
}

// isWriting reports whether the run itself may have a file open, under this name or another.
func (s *step) isWriting(at *slot, present state) bool {
	known := s.linked[present.inode()]
	return s.writing[at] || known != nil && known.last.Type == absent
}

// stopWriting notes that the run has done with a file, and finds out whether anyone else wrote to it meanwhile.
func (s *step) stopWriting(at *slot) {
	at.Shared = at.Shared || at.watch.closes() > at.opens
	at.watch.stop()
	at.opens, at.watch, at.seen = 0, nil, inode{}
	delete(s.writing, at)
}

// closed settles a file. The stamp, if there is one, is of the moment when the guest saw that it was closed.
func (s *step) closed(path string, stamp protocol.Stamp) bool {
	at := s.find(path)
	if at == nil || !s.writing[at] {
		return false
	}
	present := s.tree.statWithDigest(path)
	if present.Type == unknown {
		s.stopWriting(at)
		return true
	}
	s.noteFile(at, present)
	if stamp != (protocol.Stamp{}) && (present.Size != stamp.Size || !sameTime(present.Modified, stamp.Modified)) {
		present = state{Type: file, Mode: present.Mode, Size: stamp.Size, Modified: stamp.Modified}
	}
	if at.inSnapshot {
		s.claimSnapshot(at)
	}
	s.setResult(at, present)
	return true
}

// sameTime reports whether two readings, in nanoseconds, can be of one time. The guest may see a file through a share
// that keeps whole seconds, and Windows counts in steps of 100.
func sameTime(a, b int64) bool {
	coarse, fine := min(a, b), max(a, b)
	steps := []int64{1, 100, 1e3, 1e6, 1e9}
	return slices.ContainsFunc(steps, func(step int64) bool { return coarse == fine-fine%step })
}

// noteFile finds out whether someone has put another file in the place of one that the run has open.
func (s *step) noteFile(at *slot, present state) {
	if present.Type == unknown {
		return
	}
	if at.seen != (inode{}) && at.seen != present.inode() {
		at.Shared, at.Overtaken = true, true
	}
	at.seen = present.inode()
}

// checkOpenFiles looks for other writers of the files that have stayed open for a whole tick. Most are closed sooner.
func (s *step) checkOpenFiles() {
	open := map[string]*slot{}
	for at := range s.writing {
		open[at.path()] = at
	}
	for _, path := range sortedKeys(open) { // In this order each folder is opened once.
		at := open[path]
		affects := func(c *pendingChange) bool { return c.swaps || c.path == at || c.from == at }
		if slices.ContainsFunc(s.pending, affects) {
			continue
		}
		known, stayed := *at.record, at.seen != (inode{})
		present := s.tree.stat(path)
		if s.noteFile(at, present); stayed && at.watch == nil {
			s.watch(at, path)
		}
		// If as many have closed it as the run has opened, and it is still open, one of them was not the run.
		if closes := at.watch.closes(); closes > at.opens || closes == at.opens && s.tree.hasWriter(path) {
			at.Shared = true
		}
		if at.inSnapshot && !present.untouchedSince(at.Before) {
			s.claimSnapshot(at)
		} else if at.Shared != known.Shared || at.Overtaken != known.Overtaken {
			s.log(at)
		}
	}
}

func (s *step) watch(at *slot, path string) {
	if f, err := s.tree.openFile(path, os.O_RDONLY); err == nil {
		at.watch = watchFile(f)
		_ = f.Close()
	}
}

// recordHeld records a file that was open before the step began. If there is a snapshot of it, that touches no disk.
func (s *step) recordHeld(ctx context.Context, path string, present state) bool {
	if present.Type != file || s.find(path) != nil && s.writing[s.find(path)] {
		return false
	}
	at := s.capture(path, present)
	at.Held = true
	s.startWriting(at, present)
	s.noteFile(at, present)
	if s.run.Idle {
		s.watch(at, path) // An undo of the last cell may come at once.
	}
	if at.Unread && present.Links == 1 && s.store.journal.hasSnapshot(present) {
		at.Unread, at.inSnapshot = false, true
		return true
	}
	s.open()
	s.keepContents(ctx, at, present, false)
	s.unsettle(at)
	return true
}

// claimSnapshot makes the snapshot of a held file the step's own copy.
func (s *step) claimSnapshot(at *slot) {
	s.open()
	at.inSnapshot, at.Copy = false, s.store.takeSnapshot(at.Before)
	s.log(at)
}

// handOver gives the next step the files that are still open, such as a server's log or a download. Each belongs to
// the step that closes it, so it is copied no more than once, and the step that opened it only says that it is
// unfinished. One that has moved, or has other names, is instead recorded by each step as far as it has got.
func (s *step) handOver(next *step) {
	for at := range s.writing {
		path := at.path()
		present := s.tree.stat(path)
		moved := at.origin != path && at.Before.Type != absent
		if moved || at.Before.isLinkedFile() || s.linked[present.inode()] != nil {
			continue
		}
		if at.inSnapshot {
			s.claimSnapshot(at)
		}
		if (!at.Held || at.origin != path) && !present.untouchedSince(at.Before) {
			e := &entry{Path: name(path), Before: at.Before, After: present, Unfinished: true}
			s.unfinished = append(s.unfinished, e)
		}
		to := next.slotAt(path)
		next.add(to, at.Before)
		*to.record, next.writing[to] = *at.record, true
		to.Held, to.Copy = true, next.store.take(copyPath(s.store.dir, at.Copy), at.Before)
		next.store.uncopied[path] = s.store.uncopied[path]
		next.log(to)
		*at.record = record{Settled: true}
		delete(s.writing, at)
	}
}

// openFiles returns how often the run has opened each file that it can still write to.
func (s *step) openFiles() map[string]int {
	open := map[string]int{}
	for at := range s.writing {
		open[at.path()] = at.opens
	}
	return open
}
