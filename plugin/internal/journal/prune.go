package journal

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// prune keeps the journal within its bounds after a run of some size was added. Looking costs time in proportion to
// the number of runs, so small ones take turns.
func (j Journal) prune(added int64) {
	if due(j.dir, time.Minute) || added > j.limit/2048 {
		j.trim()
	}
	// A workspace that is no longer used has no run of its own to do this.
	if all := filepath.Dir(j.dir); due(all, time.Hour) {
		others, _ := os.ReadDir(all)
		for _, other := range others {
			if dir := filepath.Join(all, other.Name()); other.IsDir() && dir != j.dir {
				Journal{dir: dir, limit: j.limit}.trim()
			}
		}
	}
}

// due reports whether dir was last pruned more than an interval ago, and if so notes that it is being pruned.
func due(dir string, interval time.Duration) bool {
	stamp := filepath.Join(dir, prunedName)
	if !olderThan(stamp, interval) && hostpath.Exists(stamp) {
		return false
	}
	_ = os.WriteFile(stamp, []byte("\n"), 0o600)
	return true
}

func olderThan(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) > age
}

// trim removes the runs that are too old, and the oldest of the rest until they fit. The last one always fits.
func (j Journal) trim() {
	// An undo holds this lock while it reads a run's copies.
	lock := flock.New(filepath.Join(j.dir, lockName))
	if locked, _ := lock.TryLock(); !locked {
		return
	}
	defer lock.Close()
	done, _ := j.listDone()
	var total int64
	for i, each := range done {
		if total += each.size; time.Since(each.ended) > maxAge || i > 0 && total > j.limit {
			// Without this file nobody takes what is left for a run.
			_ = os.Remove(filepath.Join(each.dir, runName))
			_ = os.RemoveAll(each.dir)
		}
	}
	snapshots, _ := os.ReadDir(filepath.Join(j.dir, snapshotFolderName))
	for _, each := range snapshots {
		if path := filepath.Join(j.dir, snapshotFolderName, each.Name()); olderThan(path, 24*time.Hour) {
			_ = os.Remove(path)
		}
	}
	open, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	for _, each := range open {
		dir := filepath.Join(j.dir, openFolderName, each.Name())
		if olderThan(dir, maxAge) && time.Since((&store{dir: dir}).lastActivity()) > maxAge {
			_ = os.RemoveAll(dir)
		}
	}
}
