package workspace

import (
	"path/filepath"

	"github.com/glovebox-sh/glovebox/policy"
)

// Files returns the View's rules for paths, for the journal, which reaches paths by a way of its own.
func (v View) Files() policy.Files { return v.files }

// Name returns the journal's name for a caller's path: absolute, and with no link in the folders that still exist.
func (v View) Name(path string) (string, error) {
	if err := CheckSize("a path", path); err != nil {
		return "", err
	}
	path = v.Unaliased(absolute(v.folder, path))
	if dir, err := v.Resolve(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path)), nil
	}
	return path, nil
}
