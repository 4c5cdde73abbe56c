package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/policy"
)

// A step is the part of a run that is being recorded. Most runs have only one.
type step struct {
	run   Run
	files policy.Files
	tree  *tree
	store *store

	slotTree
	// recorded holds the slots that have a record, and writing those whose file the run has open.
	recorded []*slot
	writing  map[*slot]bool
	linked   map[inode]*linkedFile
	// filling holds the folders in which new paths are reported only afterwards, with the names that they had before.
	filling map[*slot][]name
	// pending holds the changes whose outcome is not known yet. There are several if the host makes some of its own
	// in place of the one that it was asked about.
	pending []*pendingChange
	// unfinished holds the entries of the files that were handed over to the next step.
	unfinished []*entry
	// aborted says that the notices of some new paths may never have come.
	aborted bool
}

func (r *Recorder) newStep() *step {
	run := Run{Version: version, Header: r.header, Workspace: name(r.journal.workspace), Started: time.Now().UTC()}
	return &step{
		run:      run,
		files:    r.files,
		tree:     &tree{roots: r.files.Write},
		store:    &store{journal: r.journal},
		slotTree: slotTree{roots: r.files.Write, tops: map[string]*slot{}},
		writing:  map[*slot]bool{},
		linked:   map[inode]*linkedFile{},
		filling:  map[*slot][]name{},
	}
}

// open makes the step's folder, unless that has been tried.
func (s *step) open() {
	if !s.store.opened {
		s.store.open(s.run, s.files)
	}
}

// noteMissed notes the first reason why the record is incomplete.
func (s *step) noteMissed(reason string) {
	if s.run.Missed == "" {
		s.run.Missed = reason
	}
}

// canRecord reports whether a path can be recorded. Whether it may be changed is not the journal's to judge.
func (s *step) canRecord(path string) bool {
	if path != filepath.Clean(path) || topOf(s.roots, path) == "" || len(path) > 2*maxPathLength ||
		!s.files.CheckRead(path).Allowed {
		return false
	}
	if len(s.recorded) >= maxPaths && s.find(path) == nil {
		s.noteMissed(fmt.Sprintf("it touched more than %d paths", maxPaths))
		return false
	}
	return true
}

// capture returns the slot of a path that is about to change, with its earlier state. If the run has changed the path
// before, it finds out whether someone else has done so in between.
func (s *step) capture(path string, present state) *slot {
	at := s.slotAt(path)
	if at.record == nil {
		s.add(at, present)
		s.inheritState(at, path)
		return at
	}
	if !at.Settled || present.untouchedSince(at.After) {
		return at
	}
	if present.Type == file && at.After.SHA256 != "" {
		present = s.tree.statWithDigest(path)
	}
	if present.equivalent(at.After) {
		return at
	}
	// If the run had left the path as it found it, the state to go back to is now theirs.
	e := s.entryOf(at)
	if e.Intact = s.intact(e, at.Unread); at.origin == path && !e.matters() && !at.Before.isLinkedFile() {
		replaced := *at.record
		*at.record = record{Before: present, After: present, Unread: present.Type == file}
		s.unsettle(at)
		s.store.flush()
		s.store.drop(replaced.Copy, replaced.Before)
	} else {
		at.Shared, at.Overtaken, at.After = true, at.Overtaken || e.matters() || at.origin != path, present
	}
	return at
}

func (s *step) add(at *slot, before state) {
	at.record = &record{Before: before, After: before, Unread: before.Type == file}
	s.recorded = append(s.recorded, at)
}

// keepContents copies the file at a slot, if it was there when the step began and has no copy yet. A file that is being
// removed can be kept as a hard link instead, and the result says whether it was.
func (s *step) keepContents(ctx context.Context, at *slot, present state, removing bool) (linked bool) {
	var lacking []*slot
	for _, each := range s.namesOf(at, present) {
		if each.Unread && each.Before.sameFile(present) {
			lacking = append(lacking, each)
		}
	}
	checksWriters := !removing && at.opens == 0
	if present.Type != file || len(lacking) == 0 && !checksWriters {
		return false
	}
	path, number := at.path(), 0
	// Git's index has to be read, to tell whether it is only being refreshed.
	if removing && !isIndex(path) && len(lacking) == 1 && lacking[0] == at {
		if number = s.store.link(s.tree, path, present); number != 0 {
			at.Copy, at.Unread = number, false
			return true
		}
	}
	f, err := s.tree.openFile(path, os.O_RDONLY)
	if err == nil {
		defer f.Close()
		if checksWriters && !s.isWriting(at, present) {
			written, _ := hasWriter(f)
			at.Shared = at.Shared || written
		}
		if len(lacking) > 0 {
			number, err = s.store.keep(ctx, f, path, &present)
		}
	}
	if ctx.Err() != nil && err != nil {
		return false // The change will not be made.
	}
	for _, each := range lacking {
		each.Copy, each.Unread = number, false
		each.Before.SHA256, each.Before.Staged = present.SHA256, present.Staged
		if err != nil {
			s.store.uncopied[each.origin] = err
		}
		if each != at {
			s.log(each)
		}
	}
	return false
}

func (s *step) log(at *slot) {
	line := loggedEntry{Path: name(at.path()), record: *at.record}
	if !line.Settled {
		line.After = state{}
	}
	s.store.log(logLine{Entry: &line})
}

// unsettle logs that the run is changing a slot, so that its After is not final.
func (s *step) unsettle(at *slot) {
	at.Settled = false
	s.log(at)
}

// settle takes the present state of a slot as the run's, unless the run can still write to it. One that is locked
// away is looked at again when the step ends.
func (s *step) settle(at *slot) {
	if s.writing[at] {
		return
	}
	path := at.path()
	present := s.tree.stat(path)
	if present.Type == unknown {
		s.unsettle(at)
		return
	}
	known := at.After
	if present.sameFile(known) && present.Size == known.Size && known.SHA256 != "" && !isIndex(path) {
		present.SHA256 = known.SHA256
	} else if !at.Unread || !present.sameFile(at.Before) {
		s.tree.digest(path, &present)
	}
	s.setResult(at, present)
}

// setResult records the state in which the run leaves a slot, and the file's other names.
func (s *step) setResult(at *slot, present state) {
	at.After = present
	s.noteLinked(at, present)
	for _, each := range s.namesOf(at, present) {
		if each == at || each.After.sameFile(present) {
			each.After, each.Settled, each.Shared = present, true, each.Shared || at.Shared
			s.stopWriting(each)
			s.log(each)
		}
	}
}

// vacate records that the run has removed what was at a slot.
func (s *step) vacate(at *slot) {
	s.stopWriting(at)
	at.After, at.Settled = state{}, true
	s.log(at)
}

// transfer records that a file which the run made has gone from one slot to another.
func (s *step) transfer(from, to *slot) {
	s.stopWriting(to)
	to.After, to.Shared = from.After, to.Shared || from.Shared
	if s.writing[from] {
		s.writing[to], to.opens, to.watch, to.seen, from.watch = true, from.opens, from.watch, from.seen, nil
	}
	s.vacate(from)
}

// fill keeps the names in a folder, which need not exist yet.
func (s *step) fill(dir string) {
	if !s.canRecord(dir) {
		return
	}
	at := s.slotAt(dir)
	if _, again := s.filling[at]; again {
		return
	}
	if names, err := s.tree.names(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		s.filling[at] = asNames(names)
		s.open()
		s.store.log(logLine{Filling: name(dir), Names: s.filling[at]})
	}
}
