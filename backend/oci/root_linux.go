package oci

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A rootfs is the system that a sandbox sees.
type rootfs struct {
	dir  string
	env  []string
	only []string // if set, the top-level folders to show
}

// A skeleton is one sandbox's own root: a few empty folders, over which the
// image's are bound read-only.
//
// A runtime makes missing mount points in the root that it is given. In a shared
// root they would pile up, race, and tell each sandbox the paths of the others'
// workspaces. So a folder of the image that lacks a mount point is made anew in
// the skeleton, and its entries are bound one by one.
type skeleton struct {
	image rootfs
	dir   string
	binds []bind
}

// A point is a place where something will be mounted.
type point struct {
	path  string
	isDir bool
}

// build lays out the sandbox's folder dir around the points in it.
func (s *skeleton) build(dir string, points []point) error {
	if err := makeEmpty(filepath.Join(s.dir, dir), true, 0o755); err != nil {
		return err
	}
	below := map[string][]point{}
	for _, p := range points {
		name, _, _ := strings.Cut(strings.TrimPrefix(p.path[len(dir):], "/"), "/")
		below[name] = append(below[name], p)
	}
	source, err := securejoin.SecureJoin(s.image.dir, dir)
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(source) // the image need not have such a folder
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		if s.image.only != nil && !slices.Contains(s.image.only, path) {
			continue
		}
		if slices.ContainsFunc(below[name], func(p point) bool { return p.path == path || !s.imageHas(p) }) {
			continue
		}
		delete(below, name)
		if err := s.show(path, filepath.Join(source, name), entry.Type()); err != nil {
			return err
		}
	}
	for name, points := range below {
		path := filepath.Join(dir, name)
		if i := slices.IndexFunc(points, func(p point) bool { return p.path == path }); i >= 0 {
			// Older runc gives a tmpfs the mode of its mount point.
			mode := fs.FileMode(0o755)
			if path == "/tmp" || path == interior.Home {
				mode = 0o777 | fs.ModeSticky
			}
			err = makeEmpty(filepath.Join(s.dir, path), points[i].isDir, mode)
		} else {
			err = s.build(path, points)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// imageHas reports whether the image has a fitting mount point, with no link on the way.
func (s *skeleton) imageHas(p point) bool {
	path := filepath.Join(s.image.dir, p.path)
	if resolved, err := securejoin.SecureJoin(s.image.dir, p.path); err != nil || resolved != path {
		return false
	}
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() == p.isDir
}

// show makes source, a file of the image, appear at path.
func (s *skeleton) show(path, source string, kind fs.FileMode) error {
	place := filepath.Join(s.dir, path)
	if home := filepath.Join("/", strings.TrimPrefix(source, s.image.dir)); home != path {
		return os.Symlink(home, place) // in the image, the folder above is a link
	}
	if kind&fs.ModeSymlink != 0 {
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(target, place)
	}
	if !kind.IsDir() || !isEmpty(source) {
		s.binds = append(s.binds, bind{source: source, target: path, recursive: s.image.only != nil})
	}
	return makeEmpty(place, kind.IsDir(), 0o755)
}

func isEmpty(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// makeEmpty makes a folder or a file with exactly that mode, whatever the umask.
func makeEmpty(path string, isDir bool, mode fs.FileMode) (err error) {
	if isDir {
		err = os.Mkdir(path, mode)
	} else {
		err = os.WriteFile(path, nil, mode)
	}
	if err == nil {
		err = os.Chmod(path, mode)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the state folder: %w", err)
	}
	return nil
}
