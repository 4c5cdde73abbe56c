package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The search for nested repositories runs before every call, so it is bounded.
const (
	scanDepth   = 2
	scanFolders = 256 // below each root
	scanEntries = 512 // in each folder
)

// scan protects the repositories that enclose root, are root, or lie just below.
func (in *inspector) scan(root string) {
	for dir := root; ; dir = filepath.Dir(dir) {
		in.workTree(dir)
		if filepath.Base(dir) == ".git" {
			in.gitDir(dir, "")
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	if !in.resolve(root).isDir() {
		return
	}
	in.bare(root)

	level, left := []string{root}, scanFolders
	for range scanDepth {
		var next []string
		for _, parent := range level {
			if left == 0 {
				return
			}
			dirs := in.subfolders(parent, left)
			left -= len(dirs)
			for _, dir := range dirs {
				if in.nested(dir) {
					next = append(next, dir)
				}
			}
		}
		level = next
	}
}

func (in *inspector) subfolders(parent string, limit int) []string {
	entries, err := readDir(parent, scanEntries)
	if errors.Is(err, fs.ErrPermission) {
		in.closed(parent, err)
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != ".git" && len(dirs) < limit {
			dirs = append(dirs, join(parent, entry.Name()))
		}
	}
	return dirs
}

// nested protects any repository at dir, and reports whether to look below it.
func (in *inspector) nested(dir string) bool {
	_, err := os.Lstat(join(dir, ".git"))
	if errors.Is(err, fs.ErrPermission) {
		in.closed(dir, err)
		return false
	}
	if err == nil {
		in.workTree(dir)
	}
	name := filepath.Base(dir)
	if strings.HasSuffix(name, ".git") && in.bare(dir) {
		return false
	}
	return name != "node_modules"
}

// closed deals with a folder that cannot be searched. If a program could open
// it again, it stays as it is.
func (in *inspector) closed(dir string, err error) {
	if slices.Contains(in.roots, dir) {
		in.unreadable(dir, err)
	} else if info := in.lstat(dir); info != nil && mine(info) {
		in.protect(dir)
	}
}
