package packages

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

const (
	// A claim is renewed at every heartbeat, and counts for claimLife.
	heartbeat = 2 * time.Second
	claimLife = 20 * time.Second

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

// use reports whether an entry is there, and marks it as used.
func (c Cache) use(key string) bool {
	if _, err := os.Lstat(c.Path(key)); err != nil {
		return false
	}
	touch(filepath.Join(c.Dir(), key))
	return true
}

func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

// Ensure makes an entry unless it is there. fill is given an empty folder. If
// another call is making the entry, Ensure calls waiting once and waits.
func (c Cache) Ensure(ctx context.Context, key string, waiting func(), fill func(dir string) error) error {
	for told := false; !c.use(key); told = true {
		release, err := c.claim(key)
		if err == nil {
			defer release()
			if c.use(key) {
				return nil
			}
			return c.make(key, fill)
		} else if !errors.Is(err, fs.ErrExist) {
			return stateError(err)
		}
		if !told {
			waiting()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// claim only saves work: two that both believe they hold it do no harm.
func (c Cache) claim(key string) (release func(), err error) {
	if err := os.MkdirAll(c.workDir(), 0o700); err != nil {
		return nil, errors.New(err.Error()) // not to be taken for a claim that exists
	}
	path := filepath.Join(c.workDir(), key)
	removeAbandoned(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, _ = file.WriteString(ownedname.New())
	_ = file.Close()
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
				touch(path)
			}
		}
	}()
	return func() {
		close(done)
		_ = os.Remove(path)
	}, nil
}

func removeAbandoned(claim string) {
	holder, _ := os.ReadFile(claim)
	if info, err := os.Lstat(claim); err == nil && (ownedname.Orphaned(string(holder)) || time.Since(info.ModTime()).Abs() > claimLife) {
		_ = os.Remove(claim)
	}
}

func (c Cache) make(key string, fill func(dir string) error) error {
	c.sweep()
	if err := c.prune(quota); err != nil {
		return err
	}
	work := filepath.Join(c.workDir(), ownedname.New())
	defer remove(work)
	files := filepath.Join(work, filesName)
	if err := errors.Join(c.Prepare(), stateError(makeShared(work)), stateError(makeShared(files))); err != nil {
		return err
	}
	if err := fill(files); err != nil {
		return err
	}
	err := os.WriteFile(filepath.Join(work, sizeName), strconv.AppendInt(nil, measure(files), 10), 0o600)
	if entry := filepath.Join(c.Dir(), key); err == nil && os.Rename(work, entry) != nil && !c.use(key) {
		c.evict(key) // whatever is left of one that somebody half deleted
		err = os.Rename(work, entry)
	}
	if c.use(key) {
		return nil
	}
	return stateError(err)
}
