// Package fileowner says which user programs run as, and hands that user the files that glovebox makes.
package fileowner

import (
	"os"
	"path/filepath"
)

// An Owner is the user as whom programs run, and to whom saved files belong.
type Owner struct{ UID, GID int }

// For returns the caller or, if that is root, the owner of the workspace.
func For(workspace string) Owner {
	if os.Getuid() == 0 {
		if info, err := os.Stat(workspace); err == nil {
			return ownerOf(info)
		}
	}
	// Windows has no ids, and its engines take any.
	if os.Getuid() < 0 {
		return Owner{1000, 1000}
	}
	return Owner{os.Getuid(), os.Getgid()}
}

// Give hands over a file that root has made.
func (o Owner) Give(f *os.File) error {
	if os.Getuid() != 0 || o == (Owner{}) {
		return nil
	}
	return f.Chown(o.UID, o.GID)
}

// GiveDir hands over a folder that root has made in parent.
func (o Owner) GiveDir(parent *os.Root, name string) error {
	dir, err := parent.Open(name + string(filepath.Separator) + ".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return o.Give(dir)
}

// Ours reports whether path is a folder of this user's, or a link of theirs to one.
func Ours(path string) bool {
	for _, stat := range []func(string) (os.FileInfo, error){os.Lstat, os.Stat} {
		if info, err := stat(path); err != nil || os.Getuid() >= 0 && ownerOf(info).UID != os.Getuid() {
			return false
		}
	}
	return true
}
