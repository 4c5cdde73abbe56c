package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/docker/go-units"
)

func copyPath(dir string, number int) string { return filepath.Join(dir, strconv.Itoa(number)) }

// checkRoom returns why a file cannot be kept, if that is known beforehand.
func (s *store) checkRoom(of state) error {
	if s.err == nil && s.copiedBytes+min(of.allocated, of.Size) > s.journal.limit {
		return fmt.Errorf("the run changed more than the %s that the journal holds",
			units.BytesSize(float64(s.journal.limit)))
	}
	return s.err
}

// link keeps a file that is about to lose its only name, without a copy. It returns 0 if it cannot.
func (s *store) link(t *tree, path string, present state) int {
	if present.Links != 1 || s.checkRoom(present) != nil || !linkOut(t, path, present, copyPath(s.dir, s.copies+1)) {
		return 0
	}
	return s.addCopy(present)
}

// keep copies an open file, and adds its digests to its state.
func (s *store) keep(ctx context.Context, f *os.File, path string, present *state) (number int, err error) {
	if s.journal.dir == "" {
		return 0, s.err
	}
	if present.Size <= maxDigested {
		data := make([]byte, present.Size)
		if _, err := io.ReadFull(f, data); err != nil {
			return 0, err
		}
		present.addDigests(path, data)
	}
	if err := s.checkRoom(*present); err != nil {
		return 0, err
	}
	if present.Size > maxDigested {
		if number = s.takeSnapshot(*present); number != 0 {
			return number, nil
		}
	}
	if number, err = s.write(ctx, f, []span{{0, present.Size}}, present.Size); err == nil {
		s.copiedBytes += min(present.allocated, present.Size)
	}
	return number, err
}

// addCopy numbers a copy that has just been put in place.
func (s *store) addCopy(of state) int {
	s.copies++
	s.copiedBytes += min(of.allocated, of.Size)
	return s.copies
}

// create makes the next numbered file.
func (s *store) create() (*os.File, int, error) {
	if s.err != nil {
		return nil, 0, s.err
	}
	s.copies++
	f, err := os.OpenFile(copyPath(s.dir, s.copies), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return f, s.copies, err
}

// write makes a copy of some spans of a file.
func (s *store) write(ctx context.Context, source *os.File, spans []span, size int64) (int, error) {
	f, number, err := s.create()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(copySpans(ctx, f, source, spans, size), f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return 0, err
	}
	return number, nil
}

// drop frees a copy that is no longer needed.
func (s *store) drop(number int, of state) {
	if number != 0 && os.Remove(copyPath(s.dir, number)) == nil {
		s.copiedBytes -= min(of.allocated, of.Size)
	}
}

// take moves a copy here, from another step or from the snapshots. It returns 0 if there is none.
func (s *store) take(path string, of state) int {
	if s.err != nil || os.Rename(path, copyPath(s.dir, s.copies+1)) != nil {
		return 0
	}
	return s.addCopy(of)
}
