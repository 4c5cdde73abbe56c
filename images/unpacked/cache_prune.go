package unpacked

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/internal/foldercache"
)

// Pruned says what [Cache.Prune] did.
type Pruned struct {
	// Removed has the reference by which each removed image was first fetched.
	Removed []string
	// InUse counts the images that were kept because a sandbox holds them.
	InUse int
	// Bytes is the size of the files removed, those of interrupted pulls included.
	Bytes int64
}

// Prune removes what interrupted pulls left, images that no reference means any
// more, and images not used for the length of keep; zero keeps none. It never
// removes an image that is held, by this process or another.
func (c Cache) Prune(ctx context.Context, keep time.Duration) (pruned Pruned, _ error) {
	roots, refs := c.roots(), c.refs()
	unfinished := treeSize(roots.Work)
	roots.Sweep()
	pruned.Bytes = max(0, unfinished-treeSize(roots.Work))
	for _, entry := range roots.Entries() {
		if err := ctx.Err(); err != nil {
			return pruned, err
		}
		if keep > 0 && entry.Idle < keep && len(refs[entry.Key]) > 0 {
			continue
		}
		dir, info := filepath.Join(roots.Dir, entry.Key), imageInfo{Name: "sha256:" + entry.Key}
		_ = readJSON(filepath.Join(dir, infoFile), &info) // A damaged entry goes by its digest.
		size := treeSize(dir)
		if err := roots.Evict(entry.Key); errors.Is(err, foldercache.ErrHeld) {
			pruned.InUse++
			continue
		} else if err != nil {
			return pruned, err
		}
		pruned.Removed, pruned.Bytes = append(pruned.Removed, info.Name), pruned.Bytes+size
		for _, path := range refs[entry.Key] {
			_ = os.Remove(path) // A record that stays is only a miss.
		}
	}
	return pruned, nil
}

// refs returns the paths of the records that point to each image.
func (c Cache) refs() map[string][]string {
	refs := map[string][]string{}
	entries, _ := os.ReadDir(c.path(refsDir))
	for _, entry := range entries {
		var record refRecord
		if path := c.path(refsDir, entry.Name()); readJSON(path, &record) == nil {
			refs[record.Hex] = append(refs[record.Hex], path)
		}
	}
	return refs
}

func treeSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size() / linkCount(info)
			}
		}
		return nil
	})
	return size
}
