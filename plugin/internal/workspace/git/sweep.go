package git

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const asideSuffix = ".blocked-by-glovebox"

// Prepare gives each repository that lacks one an empty hooks folder, as git
// init would have, so that it can be protected. It creates nothing else. Call
// it just before a run that may write.
func (l Layout) Prepare() Layout {
	for _, path := range l.hooks {
		i := slices.Index(l.Absent, path)
		if i < 0 {
			continue
		}
		err := makeHooks(l.roots.of(path), path)
		if err != nil {
			continue // Sweep still watches it
		}
		// Copies of the Layout share these slices.
		l.Absent = slices.Concat(l.Absent[:i], l.Absent[i+1:])
		l.Absent = slices.DeleteFunc(l.Absent, func(other string) bool { return within(path, other) })
		l.Protected = append(slices.Clone(l.Protected), path)
		slices.Sort(l.Protected)
	}
	return l
}

func makeHooks(top, path string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	name := below(top, path)
	if err = root.Mkdir(name, 0o777); err == nil {
		return ownLikeParent(root, name)
	}
	if info, statErr := root.Lstat(name); statErr == nil && info.IsDir() {
		return nil // another call got there first
	}
	return err
}

// inherit makes l watch what the Layout of a program that is still running does.
// Otherwise l would take that program's work for the user's.
func (l *Layout) inherit(earlier Layout) {
	merge := func(mine, theirs []string) []string {
		all := slices.DeleteFunc(slices.Concat(mine, theirs), func(path string) bool { return !l.roots.hold(path) })
		slices.Sort(all)
		return slices.Compact(all)
	}
	l.Absent, l.tops = merge(l.Absent, earlier.Absent), merge(l.tops, earlier.tops)
	for path, text := range earlier.links {
		if l.roots.hold(path) {
			l.links[path] = text
		}
	}
}

// sweep undoes, after a run, what mounts cannot prevent. It renames each Absent
// path that has appeared, and restores each link to hooks or config that has
// changed. It deletes nothing, and returns the paths that it found touched.
func (l Layout) sweep() []string {
	var touched []string
	sweep := func(path string, mend func(dir *os.Root, name string) bool) {
		top := l.roots.of(path)
		if top != "" && visit(top, path, mend) {
			touched = append(touched, path)
		}
	}
	for path, text := range l.links {
		sweep(path, func(dir *os.Root, name string) bool {
			if now, err := dir.Readlink(name); err == nil && now == text {
				return false
			}
			setAside(dir, name)
			if dir.Symlink(text, name) == nil {
				_ = ownLikeParent(dir, name)
			}
			return true
		})
	}
	for _, path := range l.Absent {
		if !l.stillAbsent(path) {
			sweep(path, setAside)
		}
	}
	// With .git/HEAD spoilt, git would take a work tree that looks like a git
	// folder for one, and obey the config file in it.
	for _, top := range l.tops {
		if l.stillAbsent(join(top, "HEAD")) {
			continue
		}
		sweep(join(top, "HEAD"), func(dir *os.Root, name string) bool {
			return exists(dir, name) && (exists(dir, "commondir") || exists(dir, "objects") && exists(dir, "refs")) && setAside(dir, name)
		})
	}
	slices.Sort(touched)
	return slices.Compact(touched)
}

// stillAbsent is the quick check for the usual case: nothing is at path, in a
// folder that was a mount point and so cannot have become a link.
func (l Layout) stillAbsent(path string) bool {
	dir := filepath.Dir(path)
	if _, pinned := slices.BinarySearch(l.Pinned, dir); !pinned && !slices.Contains(l.roots, dir) {
		return false
	}
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// visit calls mend on the folder that holds path, which lies below top.
func visit(top, path string, mend func(dir *os.Root, name string) bool) bool {
	// A root is a mount point, so no program can have put a link in its place.
	if info, err := os.Lstat(top); err == nil && locked(info) && os.Chmod(top, info.Mode()|0o700) == nil {
		defer func() { _ = os.Chmod(top, info.Mode()) }()
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return false
	}
	defer root.Close()
	return descend(root, below(top, path), mend)
}

func descend(dir *os.Root, path string, mend func(dir *os.Root, name string) bool) bool {
	name, rest, more := strings.Cut(path, separator)
	if !more {
		return mend(dir, name)
	}
	info, err := dir.Lstat(name)
	switch {
	case err != nil:
		return false
	case info.Mode()&fs.ModeSymlink != 0:
		return setAside(dir, name) // it was no link before the run
	case !info.IsDir():
		return false
	case locked(info) && dir.Chmod(name, info.Mode()|0o700) == nil:
		defer func() { _ = dir.Chmod(name, info.Mode()) }()
	}
	// The final dot makes this fail, and not block, if a FIFO has taken its place.
	sub, err := dir.OpenRoot(name + separator + ".")
	if err != nil {
		return false
	}
	defer sub.Close()
	return descend(sub, rest, mend)
}

// locked reports whether a folder's mode keeps its owner, this user, out.
func locked(info fs.FileInfo) bool { return info.Mode()&0o700 != 0o700 && mine(info) }

func exists(dir *os.Root, name string) bool {
	_, err := dir.Lstat(name)
	return err == nil
}

// setAside renames name, and reports whether it was there.
func setAside(dir *os.Root, name string) bool {
	if !exists(dir, name) {
		return false
	}
	if aside := name + asideSuffix; exists(dir, aside) || dir.Rename(name, aside) != nil {
		// That name is taken, or too long.
		_ = dir.Rename(name, fmt.Sprintf("%.40s.%.12s%s", name, rand.Text(), asideSuffix))
	}
	return true
}
