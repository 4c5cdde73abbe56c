package packages

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/internal/lockedtree"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

const (
	quota   = 10 << 30
	maxIdle = 30 * 24 * time.Hour
	// minEntry makes the quota bound the number of entries too.
	minEntry = 1 << 20
)

// sweep removes what killed installations left.
func (c Cache) sweep() {
	left, _ := os.ReadDir(c.workDir())
	for _, each := range left {
		info, err := each.Info()
		if err == nil && (ownedname.Orphaned(each.Name()) || time.Since(info.ModTime()) > 24*time.Hour) {
			_ = lockedtree.Remove(filepath.Join(c.workDir(), each.Name()))
		}
	}
}

// prune removes old entries, and then the least recently used until the rest fit in limit. It spares those held.
func (c Cache) prune(limit int64) error {
	type entry struct {
		key  string
		idle time.Duration
		size int64
	}
	var entries []entry
	var total int64
	listed, _ := os.ReadDir(c.Dir())
	for _, each := range listed {
		if info, err := each.Info(); err == nil {
			text, _ := os.ReadFile(filepath.Join(c.Dir(), each.Name(), sizeName))
			size, _ := strconv.ParseInt(string(text), 10, 64)
			entries, total = append(entries, entry{each.Name(), time.Since(info.ModTime()), size}), total+size
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.idle, a.idle) })
	for _, e := range entries {
		if e.idle <= maxIdle && total <= limit {
			break
		}
		lock := c.useLock(e.key)
		if unused, _ := lock.TryLock(); unused {
			c.evict(e.key)
			total -= e.size
		}
		_ = lock.Close()
	}
	if total > limit {
		return fmt.Errorf("the package cache holds over %s that running programs use; try again when some have ended",
			units.BytesSize(float64(limit)))
	}
	return nil
}

// evict renames first, so that no program finds half an entry.
func (c Cache) evict(key string) {
	gone := filepath.Join(c.workDir(), ownedname.New())
	if os.Rename(filepath.Join(c.Dir(), key), gone) == nil {
		_ = lockedtree.Remove(gone)
	}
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
