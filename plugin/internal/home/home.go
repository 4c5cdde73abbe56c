// Package home keeps the folders that are programs' HOME from one run to the next.
//
// What is in one is the programs' to spoil, so nothing here opens a file in it. Each lies in a folder of glovebox's
// own, whose time says when it was last used.
package home

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/lockedtree"
)

const (
	maxUnused = 30 * 24 * time.Hour
	// dropped begins the name of a folder that is being removed.
	dropped = "dropped-"
)

// A Home is one such folder, which may not exist yet.
type Home struct {
	Path  string
	owner fileowner.Owner
}

// For returns a workspace's home of that name.
func For(stateDir, workspace, name string, owner fileowner.Owner) Home {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", workspace, name, owner.UID))
	return Home{filepath.Join(stateDir, "homes", fmt.Sprintf("%x", sum[:8]), "home"), owner}
}

// Use makes the folder if need be, and records that it is in use.
func (h Home) Use() error {
	err := os.MkdirAll(h.Path, 0o700)
	if err == nil && os.Getuid() == 0 {
		err = os.Lchown(h.Path, h.owner.UID, h.owner.GID)
	}
	if err == nil {
		// An earlier program may have locked later ones out.
		err = errors.Join(os.Chmod(h.Path, 0o700), os.Chtimes(filepath.Dir(h.Path), time.Time{}, time.Now()))
	}
	if err != nil {
		return fmt.Errorf("cannot make the programs' home folder: %w; free some space, or use --keep-home=false", err)
	}
	return nil
}

// Reset removes all that is in the home.
func (h Home) Reset() error { return drop(filepath.Dir(h.Path)) }

// drop renames a folder before it removes it, so that no sandbox is given half a home.
func drop(dir string) error {
	aside := filepath.Join(filepath.Dir(dir), dropped+rand.Text())
	if err := os.Rename(dir, aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return lockedtree.Remove(aside)
}

// Prune drops the homes that have not been used for 30 days. If this process ends first, the next one goes on with it.
func Prune(stateDir string) {
	homes := filepath.Join(stateDir, "homes")
	entries, _ := os.ReadDir(homes)
	for _, entry := range entries {
		dir := filepath.Join(homes, entry.Name())
		if strings.HasPrefix(entry.Name(), dropped) {
			_ = lockedtree.Remove(dir)
		} else if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxUnused {
			_ = drop(dir)
		}
	}
}
