package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/policy"
)

// heartbeat is how often a lock's time is renewed. After a crash, that time tells the run's work from later work.
const heartbeat = 250 * time.Millisecond

// A logLine is one thing that is known of a run that has not ended. The first of a log has Run and Roots, and
// a later Run corrects its Earlier.
type logLine struct {
	Run   *Run         `json:"run,omitempty"`
	Roots []name       `json:"roots,omitempty"`
	Entry *loggedEntry `json:"entry,omitempty"`
	// Swap is a rename that is about to be made, of what Moved describes. Without Moved, it takes one back that failed.
	Swap    []name `json:"swap,omitempty"`
	Moved   *state `json:"moved,omitempty"`
	Filling name   `json:"filling,omitempty"`
	Names   []name `json:"names,omitempty"`
	// Whole is a path below which anything unrecorded is new. Only version 1 has it.
	Whole name `json:"whole,omitempty"`
}

// A loggedEntry replaces the record of the slot that is at Path by then.
type loggedEntry struct {
	Path name `json:"path"`
	record
}

// A store is the folder of a step that has not ended.
type store struct {
	journal Journal
	roots   []string
	opened  bool
	// err says why there is no folder.
	err  error
	dir  string
	lock *flock.Flock

	logFile *os.File
	// logged holds the lines that are not in logFile yet, and behind says that the disk had no room for them.
	behind      bool
	logged      bytes.Buffer
	lastRenewal time.Time

	copies      int
	copiedBytes int64
	// uncopied says for each file that has no copy why not.
	uncopied map[string]error
	// snapshots are the copies that outlive the step.
	snapshots []snapshot
}

// open makes the step's folder and starts its log.
func (s *store) open(run Run, files policy.Files) {
	s.opened, s.roots, s.uncopied = true, files.Write, map[string]error{}
	if s.err = s.makeFolder(run, files); s.err == nil {
		s.log(logLine{Run: &run, Roots: asNames(files.Write)})
		_, s.err = s.logged.WriteTo(s.logFile)
	}
	if s.err != nil {
		s.discard()
		s.journal.NoteUnrecorded()
	}
}

func (s *store) makeFolder(run Run, files policy.Files) (err error) {
	if s.journal.dir == "" {
		return errors.New("undo is turned off")
	}
	// What an interrupted run left must be looked at before this one changes it.
	s.journal.recover(files)
	dir := filepath.Join(s.journal.dir, openFolderName, folderID(run))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.dir, s.lock, s.lastRenewal = dir, flock.New(filepath.Join(dir, lockName)), time.Now()
	if err := s.lock.Lock(); err != nil {
		return err
	}
	s.logFile, err = os.OpenFile(filepath.Join(dir, logName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

// renewLock shows that the run is alive.
func (s *store) renewLock() {
	if s.logFile != nil && time.Since(s.lastRenewal) >= heartbeat-tickInterval {
		s.lastRenewal = time.Now()
		_ = os.Chtimes(s.lock.Path(), time.Time{}, s.lastRenewal)
	}
}

// lastActivity returns when the run last logged anything, or was known to be alive if that is later.
func (s *store) lastActivity() time.Time {
	var last time.Time
	for _, base := range []string{logName, lockName} {
		if info, err := os.Stat(filepath.Join(s.dir, base)); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

func (s *store) log(line logLine) {
	if s.logFile != nil {
		_ = json.NewEncoder(&s.logged).Encode(line)
	}
}

// flush writes out what was logged. What does not fit on the disk waits for the next flush. Meanwhile the log's mode,
// which takes no space to change, says that it is behind.
func (s *store) flush() {
	if s.logFile == nil {
		return
	}
	if _, err := s.logged.WriteTo(s.logFile); s.behind != (err != nil) {
		mode := fs.FileMode(0o600)
		if s.behind = err != nil; s.behind {
			mode = 0o400
		}
		_ = s.logFile.Chmod(mode)
	}
}

// commit turns the folder into that of a run that has ended. If it cannot, the run says so.
func (s *store) commit(run *Run) {
	if !s.opened {
		return
	}
	if len(run.Entries) == 0 && run.Undoes == "" {
		s.discard()
		return
	}
	if s.err == nil {
		s.err = s.seal(run)
	}
	if s.err != nil {
		// The copies and the log stay, from which a later process may yet recover the run.
		s.release()
		run.Irreversible = fmt.Sprintf("the journal could not be written: %v", s.err)
		if !run.Interrupted && run.ChangedAnything() {
			s.journal.NoteUnrecorded()
		}
	}
}

// seal writes run.json, which takes the log's place.
func (s *store) seal(run *Run) error {
	partial := filepath.Join(s.dir, runName+".partial")
	if err := writeRun(partial, *run); err != nil {
		_ = os.Remove(partial)
		return err
	}
	if err := os.Rename(partial, filepath.Join(s.dir, runName)); err != nil {
		return err
	}
	s.leaveSnapshots()
	s.release()
	size, err := s.journal.moveToDone(s.dir, run)
	if err == nil {
		s.journal.prune(size)
	}
	return err
}

// writeRun encodes one entry at a time, since there can be half a million.
func writeRun(path string, run Run) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	entries := run.Entries
	run.Entries = nil
	head, err := json.Marshal(run)
	// The writer keeps its first error for Flush.
	w := bufio.NewWriterSize(f, 64<<10)
	fmt.Fprintf(w, "%s,\"entries\":[\n", bytes.TrimSuffix(head, []byte("}")))
	for i, lines := 0, json.NewEncoder(w); i < len(entries) && err == nil; i++ {
		if i > 0 {
			_ = w.WriteByte(',')
		}
		err = lines.Encode(entries[i])
	}
	fmt.Fprintln(w, "]}")
	return errors.Join(err, w.Flush(), f.Close())
}

func (s *store) release() {
	if s.logFile != nil {
		_ = s.logFile.Close()
		s.logFile = nil
	}
	if s.lock != nil {
		_ = s.lock.Unlock()
	}
}

func (s *store) discard() {
	if s.dir == "" {
		return
	}
	// Without its log, nobody takes the folder for an interrupted run's.
	_ = os.Remove(filepath.Join(s.dir, logName))
	s.leaveSnapshots()
	s.release()
	_ = os.RemoveAll(s.dir)
}
