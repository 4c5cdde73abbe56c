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

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/internal/foldercache"
)

const (
	// An entry is a folder that holds these two.
	filesName, sizeName = "files", "size"

	quota   = 10 << 30
	maxIdle = 30 * 24 * time.Hour
	// minEntry makes the quota bound the number of entries too.
	minEntry = 1 << 20
)

// A Cache keeps installed packages, within a quota.
type Cache struct{ foldercache.Cache }

// NewCache returns the cache in a state folder. It does no I/O.
func NewCache(stateDir string) Cache {
	return Cache{foldercache.Cache{
		Dir: filepath.Join(stateDir, "packages"), Content: filesName,
		Work: filepath.Join(stateDir, "installing"), Locks: filepath.Join(stateDir, "packages-in-use"),
	}}
}

// Key names the entry that depends on parts.
func Key(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%#v", parts)))
}

// Path returns the folder of an entry's files.
func (c Cache) Path(key string) string { return filepath.Join(c.Dir, key, filesName) }

// MakeDir makes Dir, so that it can be mounted.
func (c Cache) MakeDir() error {
	if _, err := os.Lstat(c.Dir); err == nil {
		return nil
	}
	return makeShared(c.Dir)
}

// makeShared makes a folder that programs can enter as any user. The state folder around it keeps everyone else out.
func makeShared(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil && os.Getuid() <= 0 {
		err = os.Chmod(dir, 0o755)
	}
	return foldercache.WriteError(err)
}

// Ensure is that of [foldercache.Cache], but first makes room for a new entry, and then records its size.
func (c Cache) Ensure(ctx context.Context, key string, waiting func(), fill func(dir string) error) error {
	return c.Cache.Ensure(ctx, key, waiting, func(entry string) error {
		files := filepath.Join(entry, filesName)
		if err := errors.Join(c.prune(quota), makeShared(c.Dir), makeShared(entry), makeShared(files)); err != nil {
			return err
		}
		if err := fill(files); err != nil {
			return err
		}
		size := strconv.AppendInt(nil, measure(files), 10)
		return foldercache.WriteError(os.WriteFile(filepath.Join(entry, sizeName), size, 0o600))
	})
}

// prune removes old entries, and then the least recently used until the rest fit in limit. It spares those held.
func (c Cache) prune(limit int64) error {
	entries, sizes, total := c.Entries(), map[string]int64{}, int64(0)
	for _, e := range entries {
		text, _ := os.ReadFile(filepath.Join(c.Dir, e.Key, sizeName))
		sizes[e.Key], _ = strconv.ParseInt(string(text), 10, 64)
		total += sizes[e.Key]
	}
	for _, e := range entries {
		if (e.Idle > maxIdle || total > limit) && c.Evict(e.Key) == nil {
			total -= sizes[e.Key]
		}
	}
	if total > limit {
		return fmt.Errorf("the package cache holds over %s that running programs use; try again when some have ended",
			units.BytesSize(float64(limit)))
	}
	return nil
}

func measure(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, each fs.DirEntry, _ error) error {
		if each != nil {
			if info, err := each.Info(); err == nil {
				size += min(info.Size(), quota)
			}
		}
		return nil
	})
	return max(size, minEntry)
}
