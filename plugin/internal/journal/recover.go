package journal

import (
	"bufio"
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// recover finishes and stores the runs whose glovebox was killed. A run that is alive holds its lock.
func (j Journal) recover(files policy.Files) {
	open, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	for _, each := range open {
		dir := filepath.Join(j.dir, openFolderName, each.Name())
		// A run takes its lock before it makes its log.
		if !hostpath.Exists(filepath.Join(dir, logName)) && !hostpath.Exists(filepath.Join(dir, runName)) {
			continue
		}
		s := &store{journal: j, opened: true, dir: dir, uncopied: map[string]error{}}
		ended := s.lastActivity()
		s.lock = flock.New(filepath.Join(dir, lockName))
		if locked, _ := s.lock.TryLock(); !locked {
			continue
		}
		if !hostpath.Exists(filepath.Join(dir, runName)) {
			j.replay(s, ended, files)
		} else if run := load(dir); run.err == nil {
			s.release()
			_, _ = j.moveToDone(dir, &run)
		}
		s.release()
	}
}

// readLog yields a log's lines. The last may be cut short: the change that it announced never happened.
func readLog(dir string) iter.Seq[logLine] {
	return func(yield func(logLine) bool) {
		log, err := os.Open(filepath.Join(dir, logName))
		if err != nil {
			return
		}
		defer log.Close()
		for decoder := json.NewDecoder(bufio.NewReader(log)); ; {
			var line logLine
			if decoder.Decode(&line) != nil || !yield(line) {
				return
			}
		}
	}
}

// replay finishes a run from its log.
func (j Journal) replay(store *store, ended time.Time, files policy.Files) {
	var s *step
	var unconfirmed logLine
	var whole []string
	var first Run
	for line := range readLog(store.dir) {
		if s == nil {
			if line.Run == nil || line.Run.Version > version {
				return
			}
			// The run's paths were judged when they were recorded. Of today's policy, only what is out of sight counts.
			files = policy.Files{Mode: policy.WorkspaceWrite, Hidden: files.Hidden, Private: files.Private}
			for _, root := range line.Roots {
				files.Write = append(files.Write, string(root))
			}
			s = j.Begin(Header{}, files).step
			first, s.tree.lends = *line.Run, toRead
			s.run, s.store, store.roots = first, store, files.Write
			s.run.Version, s.run.Targets = version, first.targets()
		}
		// Version 1 did not announce all that was in a folder which the run made or renamed.
		if unconfirmed = line; line.Whole != "" {
			whole = append(whole, string(line.Whole))
		}
		if e := line.Entry; e != nil && first.Version == 1 && e.Before.Type != folder && e.Before.Type != unknown {
			whole = append(whole, string(e.Path))
		}
		s.redo(line)
	}
	if s == nil {
		return
	}
	s.run.Interrupted, s.run.Ended, s.aborted = true, ended.UTC(), true
	if info, err := os.Stat(filepath.Join(store.dir, logName)); err == nil && info.Mode()&0o200 == 0 {
		s.run.Irreversible = "the disk was too full for all of its record"
	}
	deadline := ended.Add(heartbeat)
	if s.run.Undoes == "" {
		deadline = deadline.Add(j.grace)
		time.Sleep(min(time.Until(deadline), j.grace))
	}
	if moved := unconfirmed.Moved; moved != nil && len(unconfirmed.Swap) == 2 {
		if present := s.tree.stat(string(unconfirmed.Swap[0])); present.Type == moved.Type &&
			present.inode() == moved.inode() {
			s.redo(unconfirmed) // It is still where it was.
		}
	}
	for _, top := range whole {
		_ = s.tree.walk(top, func(path string) bool {
			if s.find(path) == nil && s.canRecord(path) && !changedAfter(s.tree.stat(path), deadline) {
				s.add(s.slotAt(path), state{})
			}
			return s.find(path) != nil
		})
	}
	for _, at := range s.recorded {
		// The run's own programs are gone by now.
		at.Shared = at.Shared || !at.Settled && !at.Unread && s.tree.hasWriter(at.path())
		if s.noteLinked(at, at.Before); s.linked[at.Before.inode()] != nil {
			s.linked[at.Before.inode()].last = state{}
		}
	}
	for _, at := range s.recorded {
		if known := s.linked[at.After.inode()]; known != nil && at.Settled {
			known.last = at.After
		}
	}
	copies, _ := os.ReadDir(store.dir)
	for _, each := range copies {
		number, _ := strconv.Atoi(each.Name())
		store.copies = max(store.copies, number)
	}
	s.finish(deadline)
}

// redo does to the slots what a line of the log says.
func (s *step) redo(line logLine) {
	inRoots := func(path name) bool { return topOf(s.roots, string(path)) != "" }
	switch {
	case line.Run != nil:
		s.run.Earlier = line.Run.Earlier
	case line.Entry != nil && inRoots(line.Entry.Path):
		at := s.slotAt(string(line.Entry.Path))
		if at.record == nil {
			s.add(at, state{})
		}
		*at.record = line.Entry.record
	case len(line.Swap) == 2 && inRoots(line.Swap[0]) && inRoots(line.Swap[1]):
		swap(s.slotAt(string(line.Swap[0])), s.slotAt(string(line.Swap[1])))
	case inRoots(line.Filling):
		s.filling[s.slotAt(string(line.Filling))] = line.Names
	}
}
