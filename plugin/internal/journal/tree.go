package journal

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxDigested is the size of the largest file whose contents are hashed.
const maxDigested = 8 << 20

// The owner's permissions that a tree needs of a folder.
const (
	toRead  fs.FileMode = 0o500
	toWrite fs.FileMode = 0o700
)

// A tree reaches paths in the writable folders without following a link. It keeps the folders on the way to the last
// path open, so it must be refreshed or closed when they may have moved.
type tree struct {
	roots []string
	// lends is added to the mode of a folder whose owner lacks it, as after a wrong chmod, for as long as the folder is
	// open. A program could notice that. If it is zero, no mode is changed, and what is locked away is unknown.
	lends fs.FileMode
	open  []openFolder
	stale bool
}

type openFolder struct {
	path string
	root *os.Root
	info fs.FileInfo
	// file is the folder too, once a call has needed its descriptor.
	file *os.File
	// own is the mode to give back, if it was widened to lent.
	own  *fs.FileMode
	lent fs.FileMode
}

// topOf returns the outermost root that holds path, or "". No program can change what is above it.
func topOf(roots []string, path string) (top string) {
	for _, root := range roots {
		if hostpath.Within(root, path) && (top == "" || len(root) < len(top)) {
			top = root
		}
	}
	return top
}

func (t *tree) close() {
	for len(t.open) > 0 {
		t.leave()
	}
}

// refresh has the folders closed before their next use, unless the innermost is still as it was.
func (t *tree) refresh() { t.stale = true }

func (t *tree) dropStale() {
	if t.stale && len(t.open) > 0 {
		last := t.open[len(t.open)-1]
		info, err := os.Lstat(last.path)
		if err != nil || !os.SameFile(info, last.info) || info.Mode() != last.info.Mode() {
			t.close()
		}
	}
	t.stale = false
}

// stopLending gives back what is on loan, and has the tree lend no more.
func (t *tree) stopLending() {
	if t.lends = 0; slices.ContainsFunc(t.open, func(f openFolder) bool { return f.own != nil }) {
		t.close()
	}
}

func (t *tree) leave() {
	last := t.open[len(t.open)-1]
	t.open = t.open[:len(t.open)-1]
	if last.own != nil {
		// A program may have given the folder another mode meanwhile, and that one stays.
		if now, err := last.root.Stat("."); err != nil || now.Mode().Perm() == last.lent.Perm() {
			_ = last.root.Chmod(".", *last.own)
		}
	}
	_, _ = last.root.Close(), last.file.Close()
}

// parent returns the folder that holds path, valid until the next call, and path's name in it.
func (t *tree) parent(path string) (*os.Root, string, error) {
	top := topOf(t.roots, path)
	if top == "" {
		return nil, "", &policy.Denial{Path: path, Reason: "it is outside the workspace and the --write paths"}
	}
	if top != path {
		dir, err := t.folder(filepath.Dir(path))
		return dir, filepath.Base(path), err
	}
	t.close()
	dir, base := path, "."
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		dir, base = filepath.Split(path)
	}
	root, err := os.OpenRoot(dir)
	if err == nil {
		t.open = append(t.open, openFolder{root: root}) // With no path, it is never taken for a way down.
	}
	return root, base, err
}

// folder opens a folder, which stays valid until the next call. A link or a file on the way counts as nothing there.
func (t *tree) folder(path string) (*os.Root, error) {
	t.dropStale()
	for len(t.open) > 0 && !hostpath.Within(t.open[len(t.open)-1].path, path) {
		t.leave()
	}
	if len(t.open) > 0 && t.open[len(t.open)-1].path == path {
		return t.open[len(t.open)-1].root, nil
	}
	parent, base, err := t.parent(path)
	if err != nil {
		return nil, err
	}
	info, err := parent.Lstat(base)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	opened := openFolder{path: path, info: info}
	if own := info.Mode(); own&t.lends != t.lends && os.Getuid() > 0 && chmod(parent, base, info, own|t.lends) == nil {
		opened.own, opened.lent = &own, own|t.lends
	}
	if opened.root, err = hostfs.Enter(parent, base); err != nil {
		return nil, err
	}
	t.open = append(t.open, opened)
	return opened.root, nil
}

// parentFile is parent for calls that take a descriptor.
func (t *tree) parentFile(path string) (_ *os.File, base string, err error) {
	dir, base, err := t.parent(path)
	if err != nil {
		return nil, "", err
	}
	last := &t.open[len(t.open)-1]
	if last.file == nil {
		last.file, err = dir.Open(".")
	}
	return last.file, base, err
}

// stat returns the state of path, without digests.
func (t *tree) stat(path string) state {
	dir, base, err := t.parent(path)
	var info fs.FileInfo
	if err == nil {
		info, err = dir.Lstat(base)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		return state{}
	} else if err != nil {
		return state{Type: unknown}
	}
	s := stateOf(info)
	if s.Type == link {
		target, err := dir.Readlink(base)
		if err != nil {
			return state{Type: unknown}
		}
		s.Target = name(target)
	}
	return s
}

// statWithDigest returns the state of path, with digests if it is a small file that can be read.
func (t *tree) statWithDigest(path string) state {
	s := t.stat(path)
	t.digest(path, &s)
	return s
}

func (t *tree) digest(path string, s *state) {
	if s.Type == file && s.Size <= maxDigested {
		if data, err := t.read(path, s.Size); err == nil {
			s.addDigests(path, data)
		}
	}
}

// hasWriter reports whether some process is known to have a file open for writing.
func (t *tree) hasWriter(path string) bool {
	f, err := t.openFile(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer f.Close()
	written, _ := hasWriter(f)
	return written
}

// read returns the first size bytes of a file.
func (t *tree) read(path string, size int64) ([]byte, error) {
	f, err := t.openFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(f, data)
	return data, err
}

// openFile opens a regular file, even one whose owner has locked themselves out if the tree lends.
func (t *tree) openFile(path string, flag int) (*os.File, error) {
	dir, base, err := t.parent(path)
	if err != nil {
		return nil, err
	}
	f, err := hostfs.OpenIn(dir, base, flag)
	if !errors.Is(err, fs.ErrPermission) || t.lends == 0 {
		return f, err
	}
	info, statErr := dir.Lstat(base)
	if statErr != nil || !info.Mode().IsRegular() || chmod(dir, base, info, info.Mode()|0o600) != nil {
		return nil, err
	}
	defer func() { _ = chmod(dir, base, info, info.Mode()) }()
	return hostfs.OpenIn(dir, base, flag)
}

// each visits what is in a folder, without holding all its names at once.
func (t *tree) each(path string, visit func(base string, kind fs.FileMode) error) error {
	dir, err := t.folder(path)
	if err != nil {
		return err
	}
	f, err := openListing(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	var failed error
	for {
		some, err := f.ReadDir(1024)
		for _, each := range some {
			failed = cmp.Or(failed, visit(each.Name(), each.Type()))
		}
		if errors.Is(err, io.EOF) {
			return failed
		} else if err != nil {
			return err
		}
	}
}

// names lists a folder.
func (t *tree) names(path string) (names []string, err error) {
	err = t.each(path, func(base string, _ fs.FileMode) error {
		names = append(names, base)
		return nil
	})
	return names, err
}

// walk visits everything below path, if that is a folder. It enters the folders for which visit returns true.
func (t *tree) walk(path string, visit func(path string) bool) error {
	err := t.each(path, func(base string, kind fs.FileMode) error {
		if child := join(path, base); visit(child) && kind.IsDir() {
			return t.walk(child, visit)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
