package unpacked

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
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
func (c Cache) Prune(ctx context.Context, keep time.Duration) (Pruned, error) {
	var pruned Pruned
	entries, err := os.ReadDir(c.path(rootsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return pruned, nil
	} else if err != nil {
		return pruned, err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return pruned, err
		}
		if err := c.retire(entry.Name(), keep, &pruned); err != nil {
			return pruned, stateError(err)
		}
	}
	if pruned.Bytes, err = c.clearWork(); err != nil {
		return pruned, stateError(err)
	}
	for hex, names := range c.refs() {
		if _, err := os.Stat(c.path(rootsDir, hex)); errors.Is(err, fs.ErrNotExist) {
			for _, name := range names {
				_ = os.Remove(c.path(refsDir, name)) // a stale record is only a miss
			}
		}
	}
	return pruned, nil
}

// refs returns the names of the records that point to each image.
func (c Cache) refs() map[string][]string {
	refs := map[string][]string{}
	entries, _ := os.ReadDir(c.path(refsDir))
	for _, entry := range entries {
		hex := c.readRef(entry.Name()).Hex
		refs[hex] = append(refs[hex], entry.Name())
	}
	return refs
}

// retire moves an entry to the work folder if it is due and nobody holds it.
func (c Cache) retire(hex string, keep time.Duration, pruned *Pruned) error {
	hold, err := lock(c.path(rootsDir, hex, factsFile), exclusive)
	switch {
	case errors.Is(err, errLocked):
		pruned.InUse++
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	defer hold.Close()
	info, err := hold.Stat()
	if err != nil {
		return err
	}
	if keep > 0 && time.Since(info.ModTime()) < keep && len(c.refs()[hex]) > 0 {
		return nil
	}
	f := facts{Name: "sha256:" + hex}
	_ = readJSON(hold.Path(), &f) // a damaged entry goes by its digest
	if err := os.Rename(c.path(rootsDir, hex), c.path(workDir, rand.Text())); err != nil {
		return err
	}
	pruned.Removed = append(pruned.Removed, f.Name)
	return nil
}

// clearWork removes the work folders that nobody holds, and returns their size.
func (c Cache) clearWork() (int64, error) {
	entries, err := os.ReadDir(c.path(workDir))
	var freed int64
	for _, entry := range entries {
		dir := c.path(workDir, entry.Name())
		hold, lockErr := lock(dir, exclusive)
		if lockErr != nil {
			continue
		}
		size := treeSize(dir)
		if removeErr := os.RemoveAll(dir); removeErr != nil {
			err = removeErr
		} else {
			freed += size
		}
		hold.Close()
	}
	return freed, err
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
