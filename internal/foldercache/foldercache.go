// Package foldercache keeps folders that are made once and then only read, such as installed packages and unpacked
// images. Any number of processes may share a cache: an entry appears and disappears whole, by a rename.
package foldercache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/lockedtree"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// A Cache is three folders on one file system. Programs may be shown Dir. They must not see the others, where they
// could take a lock and never release it.
type Cache struct {
	// Dir has a folder for each entry, which its key names.
	Dir string
	// Work has the entries that are being made or removed, and Locks the locks on those in use.
	Work, Locks string
	// Content names a file or folder that every entry has. An entry that has lost it is made again.
	Content string
}

// WriteError explains a failure to write to the cache. It returns nil for nil.
func WriteError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the state folder: %w; free some space or use --state-dir", err)
}

// Use reports whether an entry is there, and marks it as used.
func (c Cache) Use(key string) bool {
	if _, err := os.Lstat(filepath.Join(c.Dir, key, c.Content)); err != nil {
		return false
	}
	_ = os.Chtimes(filepath.Join(c.Dir, key), time.Time{}, time.Now())
	return true
}

// Hold keeps any process from evicting an entry until release is called. The entry need not be there yet.
func (c Cache) Hold(key string) (release func() error, err error) {
	lock := c.useLock(key)
	return lock.Close, WriteError(lock.RLock())
}

// useLock is shared by the keys that start alike. So there are few such files, and none is ever removed, which could
// leave a lock on a file that nobody else can find.
func (c Cache) useLock(key string) *flock.Flock {
	_ = os.MkdirAll(c.Locks, 0o700) // Failing that, so does the lock.
	return flock.New(filepath.Join(c.Locks, fmt.Sprintf("%.3s", key)), flock.SetFlag(os.O_CREATE|os.O_RDWR))
}

// Ensure makes an entry unless it is there. fill is given an empty folder. If another call is making the entry, Ensure
// calls waiting once and waits.
func (c Cache) Ensure(ctx context.Context, key string, waiting func(), fill func(dir string) error) error {
	if c.Use(key) {
		return nil
	}
	if err := errors.Join(os.MkdirAll(c.Dir, 0o700), os.MkdirAll(c.Work, 0o700)); err != nil {
		return WriteError(err)
	}
	lock := flock.New(filepath.Join(c.Work, key), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), WriteError(err))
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
	c.Sweep()
	work, entry := filepath.Join(c.Work, ownedname.New()), filepath.Join(c.Dir, key)
	defer func() { _ = lockedtree.Remove(work) }() // Failing that, a later sweep does it.
	if err := os.Mkdir(work, 0o700); err != nil {
		return WriteError(err)
	}
	if err := fill(work); err != nil {
		return err
	}
	err := os.Rename(work, entry)
	if err != nil && !c.Use(key) {
		_ = c.remove(key) // Somebody has deleted part of an earlier entry, and the rest is in the way.
		err = os.Rename(work, entry)
	}
	if c.Use(key) {
		return nil
	}
	return WriteError(err)
}

// Sweep removes what killed processes have left in Work.
func (c Cache) Sweep() {
	left, _ := os.ReadDir(c.Work)
	for _, each := range left {
		info, err := each.Info()
		if err == nil && (ownedname.Orphaned(each.Name()) || time.Since(info.ModTime()) > 24*time.Hour) {
			_ = lockedtree.Remove(filepath.Join(c.Work, each.Name()))
		}
	}
}

// An Entry says how long ago a key was last used.
type Entry struct {
	Key  string
	Idle time.Duration
}

// Entries lists them all, the least recently used first.
func (c Cache) Entries() (entries []Entry) {
	listed, _ := os.ReadDir(c.Dir)
	for _, each := range listed {
		if info, err := each.Info(); err == nil {
			entries = append(entries, Entry{each.Name(), time.Since(info.ModTime())})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(b.Idle, a.Idle) })
	return entries
}

// ErrHeld is why Evict leaves an entry that a process holds.
var ErrHeld = errors.New("the entry is in use")

// Evict removes an entry.
func (c Cache) Evict(key string) error {
	lock := c.useLock(key)
	defer lock.Close()
	if unused, err := lock.TryLock(); !unused {
		return cmp.Or(WriteError(err), ErrHeld)
	}
	return WriteError(c.remove(key))
}

// remove renames first, so that no program finds half an entry.
func (c Cache) remove(key string) error {
	gone := filepath.Join(c.Work, ownedname.New())
	_ = os.MkdirAll(c.Work, 0o700) // Failing that, so does the rename.
	if err := os.Rename(filepath.Join(c.Dir, key), gone); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return lockedtree.Remove(gone)
}
