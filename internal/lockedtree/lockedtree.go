// Package lockedtree removes folders that a sandbox has used, in which os.RemoveAll may be refused.
package lockedtree

import (
	"io/fs"
	"os"
)

// Remove removes a folder of ours, even if folders in it have been made unreadable. It follows no link out of it.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700)
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}
