package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/policy"
)

// heartbeat is how often a log's time is renewed. After a crash, that time tells the run's work from later work.
const heartbeat = 250 * time.Millisecond

// blockSize is the least that a file is taken to cost.
const blockSize = 4096

var errStopped = errors.New("the run was stopped")

// A logLine is one thing that is known of a run that has not ended. The first of a log has Run and Roots.
type logLine struct {
	Run     *Run   `json:"run,omitempty"`
	Roots   []name `json:"roots,omitempty"`
	Entry   *entry `json:"entry,omitempty"`
	Whole   name   `json:"whole,omitempty"`
	Filling name   `json:"filling,omitempty"`
	Names   []name `json:"names,omitempty"`
}

// A store is the folder of a run that has not ended.
type store struct {
	journal Journal
	opened  bool
	// err says why there is no folder.
	err  error
	dir  string
	lock *flock.Flock

	logFile  *os.File
	pending  bytes.Buffer
	stopBeat context.CancelFunc

	copies      int
	copiedBytes int64
	// uncopied says for each file that has no copy why not.
	uncopied map[string]error
}

// open makes the run's folder, the first time that it is called.
func (s *store) open(run Run, files policy.Files) {
	if s.opened {
		return
	}
	s.opened, s.uncopied = true, map[string]error{}
	if s.err = s.create(run.ID, files); s.err != nil {
		s.discard()
		return
	}
	first := logLine{Run: &run}
	for _, root := range files.Write {
		first.Roots = append(first.Roots, name(root))
	}
	s.log(first)
	var ctx context.Context
	ctx, s.stopBeat = context.WithCancel(context.Background())
	go beat(ctx, s.logFile.Name())
}

func (s *store) create(id string, files policy.Files) (err error) {
	if s.journal.dir == "" {
		return errors.New("undo is turned off")
	}
	// What an interrupted run left must be looked at before this one changes it.
	s.journal.recover(files)
	dir := filepath.Join(s.journal.dir, openFolderName, id)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.dir, s.lock = dir, flock.New(filepath.Join(dir, lockName))
	if err := s.lock.Lock(); err != nil {
		return err
	}
	s.logFile, err = os.OpenFile(filepath.Join(dir, logName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

func beat(ctx context.Context, log string) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = os.Chtimes(log, time.Time{}, time.Now())
		}
	}
}

func (s *store) log(line logLine) {
	if s.logFile != nil {
		_ = json.NewEncoder(&s.pending).Encode(line)
	}
}

// flush writes out what was logged. What does not fit on the disk waits for the next flush.
func (s *store) flush() {
	if s.logFile != nil {
		_, _ = s.pending.WriteTo(s.logFile)
	}
}

func copyPath(dir string, number int) string { return filepath.Join(dir, strconv.Itoa(number)) }

// keepCopy copies e's file into the store, and gives e its digests. It remembers why, if it cannot.
func (s *store) keepCopy(ctx context.Context, t *tree, e *entry) error {
	err := s.copy(ctx, t, e)
	if err != nil {
		s.uncopied[string(e.Path)] = err
	}
	return err
}

// dropCopy frees the copy of an entry that has been replaced, once the log says so.
func (s *store) dropCopy(e entry) {
	s.flush()
	if e.Copy != 0 && s.pending.Len() == 0 && os.Remove(copyPath(s.dir, e.Copy)) == nil {
		s.copiedBytes -= e.Before.Size
	}
}

func (s *store) copy(ctx context.Context, t *tree, e *entry) error {
	path, size := string(e.Path), e.Before.Size
	if s.journal.dir == "" {
		return s.err
	}
	original, err := t.openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer original.Close()
	source := io.Reader(original)
	if size <= maxDigested {
		data := make([]byte, size)
		if _, err := io.ReadFull(original, data); err != nil {
			return err
		}
		e.Before.addDigests(path, data)
		source = bytes.NewReader(data)
	}
	if s.err != nil {
		return s.err
	}
	if s.copiedBytes+size > s.journal.limit {
		return fmt.Errorf("the run changed more than the %s that the journal holds",
			units.BytesSize(float64(s.journal.limit)))
	}
	target := copyPath(s.dir, s.copies+1)
	if err := writeCopy(ctx, target, source, size); err != nil {
		_ = os.Remove(target)
		return err
	}
	s.copies++
	s.copiedBytes += size
	e.Copy = s.copies
	return nil
}

// writeCopy copies in parts, so that a run can be stopped meanwhile. Between files, the system shares the blocks
// where the disk can.
func writeCopy(ctx context.Context, target string, source io.Reader, size int64) error {
	f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	for left := size; left > 0 && err == nil; {
		var n int64
		n, err = io.CopyN(f, source, min(left, 64<<20))
		if left -= n; left > 0 && ctx.Err() != nil {
			err = errStopped
		}
	}
	return errors.Join(err, f.Close())
}

// file turns the folder into that of a run that has ended. If it cannot, the run says so.
func (s *store) file(run *Run) {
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
		// The copies and the log stay, from which a later process may yet file the run.
		s.release()
		run.Irreversible = fmt.Sprintf("the journal could not be written: %v", s.err)
	}
}

func (s *store) seal(run *Run) error {
	data, err := json.Marshal(run)
	if err != nil {
		return err
	}
	partial := filepath.Join(s.dir, runName+".partial")
	if err := os.WriteFile(partial, append(data, '\n'), 0o600); err != nil {
		return err
	}
	if err := os.Rename(partial, filepath.Join(s.dir, runName)); err != nil {
		return err
	}
	s.release()
	size, err := s.journal.shelve(s.dir, run)
	if err == nil {
		s.journal.prune(size)
	}
	return err
}

func (s *store) release() {
	if s.stopBeat != nil {
		s.stopBeat()
	}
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
	s.release()
	_ = os.RemoveAll(s.dir)
}
