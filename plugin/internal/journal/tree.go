package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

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
// path open, so it is for one pass over a disk that nobody is rearranging.
type tree struct {
	roots []string
	// need is lent to a folder whose owner lacks it, as after a wrong chmod, for as long as the folder is open.
	need fs.FileMode
	open []openFolder
}

type openFolder struct {
	path string
	root *os.Root
	// own is the mode to give back, if it was widened.
	own *fs.FileMode
}

// holds reports whether path is dir or lies below it. Both are clean.
func holds(dir, path string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

// topOf returns the outermost root that holds path, or "". No program can change what is above it.
func topOf(roots []string, path string) (top string) {
	for _, root := range roots {
		if holds(root, path) && (top == "" || len(root) < len(top)) {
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

func (t *tree) leave() {
	last := t.open[len(t.open)-1]
	t.open = t.open[:len(t.open)-1]
	if last.own != nil {
		_ = last.root.Chmod(".", *last.own)
	}
	_ = last.root.Close()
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
	for len(t.open) > 0 && !holds(t.open[len(t.open)-1].path, path) {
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
	opened := openFolder{path: path}
	if own := info.Mode(); own&t.need != t.need && os.Getuid() > 0 && chmod(parent, base, info, own|t.need) == nil {
		opened.own = &own
	}
	if opened.root, err = hostfs.Enter(parent, base); err != nil {
		return nil, err
	}
	t.open = append(t.open, opened)
	return opened.root, nil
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
	s := state{Type: special, Mode: chmodBits(info.Mode()), Modified: info.ModTime().UnixNano()}
	s.addSystemFacts(info)
	switch info.Mode().Type() {
	case 0:
		s.Type, s.Size = file, info.Size()
	case fs.ModeDir:
		s.Type = folder
	case fs.ModeSymlink:
		target, err := dir.Readlink(base)
		if err != nil {
			return state{Type: unknown}
		}
		s.Type, s.Target = link, name(target)
	}
	return s
}

// examine returns the state of path, with digests if it is a small file that can be read.
func (t *tree) examine(path string) state {
	s := t.stat(path)
	if s.Type == file && s.Size <= maxDigested {
		if data, err := t.read(path, s.Size); err == nil {
			s.addDigests(path, data)
		}
	}
	return s
}

func (s *state) addDigests(path string, data []byte) {
	s.SHA256, s.Staged = digestOf(data), stagedDigest(path, data)
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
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

// openFile opens a regular file, even one whose owner has locked themselves out.
func (t *tree) openFile(path string, flag int) (*os.File, error) {
	dir, base, err := t.parent(path)
	if err != nil {
		return nil, err
	}
	f, err := hostfs.OpenIn(dir, base, flag)
	if !errors.Is(err, fs.ErrPermission) {
		return f, err
	}
	info, statErr := dir.Lstat(base)
	if statErr != nil || !info.Mode().IsRegular() || chmod(dir, base, info, info.Mode()|0o600) != nil {
		return nil, err
	}
	defer func() { _ = chmod(dir, base, info, info.Mode()) }()
	return hostfs.OpenIn(dir, base, flag)
}

// names lists a folder.
func (t *tree) names(path string) ([]string, error) {
	dir, err := t.folder(path)
	if err != nil {
		return nil, err
	}
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// walk visits everything below path, if that is a folder. It enters the folders for which visit returns true.
func (t *tree) walk(path string, visit func(path string) bool) error {
	names, err := t.names(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, base := range names {
		if child := filepath.Join(path, base); visit(child) {
			err = errors.Join(err, t.walk(child, visit))
		}
	}
	return err
}

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

func chmodBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func (s state) fileMode() fs.FileMode {
	mode := fs.FileMode(s.Mode).Perm()
	for flag, bit := range specialBits {
		if s.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
