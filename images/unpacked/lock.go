package unpacked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// Locks are the kernel's, so those of a killed process go with it.
type lockKind int

const (
	shared    lockKind = iota // waits for an exclusive holder
	exclusive                 // fails with errLocked if there is any holder
)

var errLocked = errors.New("in use")

// lock locks a file or folder. It returns fs.ErrNotExist if there is none, or the last holder removed or replaced it.
func lock(path string, kind lockKind) (*flock.Flock, error) {
	hold := flock.New(path, flock.SetFlag(os.O_RDONLY))
	if kind == shared {
		if err := hold.RLock(); err != nil {
			return nil, err
		}
	} else if locked, err := hold.TryLock(); !locked {
		return nil, cmp.Or(err, errLocked)
	}
	held, _ := hold.Stat()
	if current, _ := os.Stat(path); !os.SameFile(held, current) {
		hold.Close()
		return nil, fs.ErrNotExist
	}
	return hold, nil
}

// A workFolder is an empty folder that one process holds.
type workFolder struct {
	dir  string
	hold *flock.Flock
}

func (w workFolder) release() {
	_ = os.RemoveAll(w.dir) // failing that, the next fetch or prune does it
	w.hold.Close()
}

// claim waits until the work folder called name is free, and takes it.
func (c Cache) claim(ctx context.Context, name, title string) (workFolder, error) {
	for _, dir := range []string{workDir, refsDir, rootsDir} {
		if err := os.MkdirAll(c.path(dir), 0o700); err != nil {
			return workFolder{}, stateError(err)
		}
	}
	_, _ = c.clearWork()
	dir := c.path(workDir, name)
	for told := false; ; {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return workFolder{}, stateError(err)
		}
		hold, err := lock(dir, exclusive)
		switch {
		case err == nil:
			if left, _ := os.ReadDir(dir); len(left) == 0 {
				return workFolder{dir, hold}, nil
			}
			err = os.RemoveAll(dir) // its last holder was killed
			hold.Close()
			if err != nil {
				return workFolder{}, stateError(err)
			}
		case errors.Is(err, errLocked):
			if !told && c.Progress != nil {
				fmt.Fprintf(c.Progress, "Waiting for another pull of %s\n", title)
			}
			told = true
		case !errors.Is(err, fs.ErrNotExist):
			return workFolder{}, stateError(err)
		}
		select {
		case <-ctx.Done():
			return workFolder{}, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}
