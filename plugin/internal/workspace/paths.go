package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// The limits on a caller's path. Opening one costs a step for each part.
const (
	maxPathBytes = 4096
	maxPathParts = 128
)

// CheckSize refuses a caller's path that is past the limits. name says which path it is.
func CheckSize(name, path string) error {
	if len(path) > maxPathBytes || strings.Count(filepath.ToSlash(path), "/") > maxPathParts {
		return refusal.TooLarge.Errorf("%s is over the limit of %d bytes or %d folders; use a shorter path",
			name, maxPathBytes, maxPathParts)
	}
	return nil
}

// absolute makes a caller's path absolute. It may be in the sandbox's spelling.
func absolute(dir, path string) string {
	if strings.HasPrefix(path, "/") {
		// On Windows, one that maps to no drive must not pass for a relative path.
		if path = hostpath.FromGuest(path); !filepath.IsAbs(path) {
			path = filepath.VolumeName(dir) + path
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Folder returns where the call's relative paths start.
func (v View) Folder() string { return v.folder }

// locate makes a caller's path absolute. It refuses a tenant's path outside the View before the host looks at it: how
// that failed would tell which files the host and other tenants have.
func (v View) locate(path string) (string, error) {
	if err := CheckSize("the path", path); err != nil {
		return "", err
	}
	path = absolute(v.folder, path)
	if verdict := v.CheckRead(path); v.Tenant && !verdict.Allowed {
		return "", &policy.Denial{Path: path, Reason: verdict.Reason}
	}
	return path, nil
}

// Resolve returns the real path for a caller's, if it may be read. It need not exist.
func (v View) Resolve(path string) (string, error) {
	named, err := v.locate(path)
	if err != nil {
		return "", err
	}
	real, err := hostfs.Resolve(v.files, named)
	if err != nil {
		real = named
	}
	// A path that the sandbox lacks gets one answer, whether the host has it or not.
	if verdict := v.CheckRead(real); !verdict.Allowed {
		return "", &policy.Denial{Path: named, Reason: verdict.Reason}
	}
	return real, err
}

// In returns the View with relative paths starting at a caller's folder, which must be one that programs can enter.
func (v View) In(folder string) (View, error) {
	named := absolute(v.folder, folder)
	real, err := v.Resolve(folder)
	if denial, denied := errors.AsType[*policy.Denial](err); denied {
		// The sandbox has the folders above the workspace, if only as a way to it.
		if v.Tenant || !hostpath.Within(named, v.Root) {
			return View{}, refusal.Denied.Errorf("workdir %.300q cannot be used: %s", named, denial.Reason)
		}
		real, err = named, nil
	}
	if err != nil {
		return View{}, refusal.Invalid.Errorf("workdir %w", unusable(named, err))
	}
	if err := checkFolder(named, real); err != nil {
		return View{}, refusal.Invalid.Errorf("workdir %w", err)
	}
	v.folder = real
	return v, nil
}

// Open opens a regular file that programs may read.
func (v View) Open(path string) (*os.File, error) {
	path, err := v.locate(path)
	if err != nil {
		return nil, err
	}
	real, _ := hostfs.Resolve(v.files, path)
	if s, isSecret := v.secretAt(real); isSecret {
		if err := v.writeStandIn(s); err != nil {
			return nil, err
		}
		return os.Open(v.standIn(s))
	}
	return hostfs.Open(v.files, path)
}

// CheckCreate returns the real path of a file that may be saved.
func (v View) CheckCreate(path string) (string, error) {
	path, err := v.locate(path)
	if err != nil {
		return "", err
	}
	real, err := hostfs.CheckCreate(v.files, path)
	if err != nil {
		return "", err
	}
	return real, v.checkSave(real)
}

// Create starts to save a file that programs may write.
func (v View) Create(path string) (*hostfs.File, error) {
	real, err := v.CheckCreate(path)
	if err != nil {
		return nil, err
	}
	file, err := hostfs.Create(v.files, real, v.Owner)
	if err == nil && v.Confined() && policy.MayHoldSecrets(filepath.Base(real)) {
		file.Committed = func(path string) { v.recordWritten(path, true) }
	}
	return file, err
}

// ForTransfer narrows the View to the workspace, or to the outputs folder if path lies there, and makes path absolute.
// Files are moved in and out of those two alone, whatever else programs are given.
func (v View) ForTransfer(path, outputs string) (View, string, error) {
	// A URL's path loses the first slash of a spill file's.
	if whole := absolute(v.Root, "/"+path); hostpath.Within(outputs, whole) {
		path = whole
	}
	path = absolute(v.Root, path)
	if v.Mode == policy.DangerFullAccess {
		v.files.Mode = policy.WorkspaceWrite
	}
	outside := func(root string) bool { return !hostpath.Within(v.Root, root) }
	switch {
	case hostpath.Within(outputs, path):
		v.files.Write, v.files.Read = nil, []string{outputs}
	case outside(path):
		return View{}, "", &policy.Denial{Path: path, Reason: "it is outside the workspace"}
	default:
		v.files.Write = slices.DeleteFunc(slices.Clone(v.files.Write), outside)
		v.files.Read = slices.DeleteFunc(slices.Clone(v.files.Read), outside)
	}
	return v, path, nil
}

// List describes the first limit of the entries in a folder that programs can read and that sort after a name.
func (v View) List(path, after string, limit int) ([]fs.FileInfo, error) {
	path, err := v.locate(path)
	if err != nil {
		return nil, err
	}
	return hostfs.List(v.files, path, after, limit)
}

// Remove removes a file, a link or an empty folder that programs may write. before is told its real path first.
func (v View) Remove(path string, before func(real string) error) (string, error) {
	path, err := v.locate(path)
	if err != nil {
		return "", err
	}
	return hostfs.Remove(v.files, path, func(real string) error {
		if err := v.checkRemoval(real); err != nil {
			return err
		}
		return before(real)
	})
}

// Names returns up to limit of the names in a folder, in order. There are none if programs cannot list it.
func (v View) Names(folder string, limit int) (names []string) {
	if path, err := v.Resolve(folder); err == nil {
		names, _ = hostfs.Names(v.files, path, limit)
	}
	return names
}

// JournalName returns a caller's path as the journal has it: absolute, with no link in the folders that still exist.
func (v View) JournalName(path string) (string, error) {
	if err := CheckSize("a path", path); err != nil {
		return "", err
	}
	path = v.Unaliased(absolute(v.folder, path))
	if dir, err := v.Resolve(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path)), nil
	}
	return path, nil
}
