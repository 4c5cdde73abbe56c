package packages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/lockedtree"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// An entry is a folder that holds these two.
const (
	filesName = "files"
	sizeName  = "size"
)

// A Cache keeps folders that are made once and then only read. Any number of
// processes may share one: an entry appears whole, by a rename, or not at all.
type Cache struct{ StateDir string }

// Key names the entry that depends on parts.
func Key(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

// Dir returns the folder of all entries, which programs may read.
func (c Cache) Dir() string { return filepath.Join(c.StateDir, "packages") }

// workDir is out of programs' sight.
func (c Cache) workDir() string { return filepath.Join(c.StateDir, "installing") }

// Path returns the folder of an entry's files.
func (c Cache) Path(key string) string { return filepath.Join(c.Dir(), key, filesName) }

// Prepare makes Dir.
func (c Cache) Prepare() error {
	if _, err := os.Lstat(c.Dir()); err == nil {
		return nil
	}
	return stateError(makeShared(c.Dir()))
}

// makeShared makes a folder that programs can enter as any user. The state
// folder around it keeps everyone else out.
func makeShared(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil || os.Getuid() > 0 {
		return err
	}
	return os.Chmod(dir, 0o755)
}

func stateError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the state folder: %w; free some space or use --state-dir", err)
}

// Use reports whether an entry is there, and marks it as used.
func (c Cache) Use(key string) bool {
	if _, err := os.Lstat(c.Path(key)); err != nil {
		return false
	}
	_ = os.Chtimes(filepath.Join(c.Dir(), key), time.Time{}, time.Now())
	return true
}

// Hold keeps an entry from being pruned, by any process, until release is called. The entry need not be there yet.
func (c Cache) Hold(key string) (release func(), err error) {
	lock := c.useLock(key)
	return func() { _ = lock.Close() }, stateError(lock.RLock())
}

// useLock is shared by the keys that start alike. So there are few such files, and none is ever removed, which could
// leave a lock on a file that nobody else can find.
func (c Cache) useLock(key string) *flock.Flock {
	dir := filepath.Join(c.StateDir, "packages-in-use")
	_ = os.MkdirAll(dir, 0o700) // Failing that, so does the lock.
	return flock.New(filepath.Join(dir, fmt.Sprintf("%.3s", key)), flock.SetFlag(os.O_CREATE|os.O_RDWR))
}

// Ensure makes an entry unless it is there. fill is given an empty folder. If
// another call is making the entry, Ensure calls waiting once and waits.
func (c Cache) Ensure(ctx context.Context, key string, waiting func(), fill func(dir string) error) error {
	if c.Use(key) {
		return nil
	}
	if err := os.MkdirAll(c.workDir(), 0o700); err != nil {
		return stateError(err)
	}
	lock := flock.New(filepath.Join(c.workDir(), key), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), stateError(err))
	}
	defer lock.Close()
	// Removing the file can let two callers each hold a lock. That only repeats work, since entries appear by a rename.
	defer os.Remove(lock.Path())
	if c.Use(key) {
		return nil
	}
	return c.create(key, fill)
}

func (c Cache) create(key string, fill func(dir string) error) error {
	c.sweep()
	if err := c.prune(quota); err != nil {
		return err
	}
	work := filepath.Join(c.workDir(), ownedname.New())
	defer func() { _ = lockedtree.Remove(work) }() // Failing that, a later sweep does it.
	files := filepath.Join(work, filesName)
	if err := errors.Join(c.Prepare(), stateError(makeShared(work)), stateError(makeShared(files))); err != nil {
		return err
	}
	if err := fill(files); err != nil {
		return err
	}
	err := os.WriteFile(filepath.Join(work, sizeName), strconv.AppendInt(nil, measure(files), 10), 0o600)
	if entry := filepath.Join(c.Dir(), key); err == nil && os.Rename(work, entry) != nil && !c.Use(key) {
		c.evict(key) // Somebody has deleted part of an earlier entry, and the rest is in the way.
		err = os.Rename(work, entry)
	}
	if c.Use(key) {
		return nil
	}
	return stateError(err)
}
