package git

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	maxFile    = 4 << 20 // bytes
	maxEntries = 4096    // in a hooks, modules or worktrees folder
	maxHandles = 128     // folders that are open at once

	// maxSteps bounds the work that a workspace can cause. A step is one name in a path, or a few bytes read.
	maxSteps     = 1_000_000
	bytesPerStep = 16
	stepsPerCall = 20 // for asking the kernel
)

// A disk is the inspector's only way to the file system. Its paths are free of links. In a root it goes one name at a
// time from a confined handle, and checks that it opened what it had looked at, so a program that swaps in a link
// meanwhile gains nothing.
type disk struct {
	roots       roots // the writable places
	unseen      roots
	unseenFiles []fs.FileInfo // to know them under another spelling

	stats        map[string]fs.FileInfo // nil for a path that does not exist
	links        map[string]string
	folders      map[string]*os.Root
	unsearchable set // folders that cannot be searched, though a program could change that
	failedReads  int // how often a file or folder could not be read
	steps        int
	// closed is the last file or folder in a root that could not be read because of its mode.
	closed string
}

func newDisk(writable roots, unseen []string) *disk {
	d := &disk{
		roots: writable, unsearchable: set{},
		stats: map[string]fs.FileInfo{}, links: map[string]string{}, folders: map[string]*os.Root{},
	}
	for _, path := range unseen {
		if info, err := os.Lstat(path); err == nil {
			d.unseen = append(d.unseen, path)
			d.unseenFiles = append(d.unseenFiles, info)
		}
	}
	return d
}

// spend counts work, and reports whether it may go on.
func (d *disk) spend(steps int) bool {
	d.steps += steps
	return d.steps <= maxSteps
}

// incomplete reports whether something could not be looked at.
func (d *disk) incomplete() bool { return len(d.unsearchable) > 0 || !d.spend(0) }

func (d *disk) isUnseen(path string) bool {
	cover := d.unseen.of(path)
	return cover != "" && len(cover) >= len(d.roots.of(path))
}

// influenced reports whether a program could have chosen what is at path. A root is a mount point, and stays in place.
func (d *disk) influenced(path string) bool {
	root := d.roots.of(path)
	return root != "" && root != path
}

// lstat returns nil for what is missing, unseen or out of reach.
func (d *disk) lstat(path string) fs.FileInfo {
	info, known := d.stats[path]
	if known || d.isUnseen(path) {
		return info
	}
	d.spend(stepsPerCall)
	if !d.influenced(path) {
		info, _ = os.Lstat(path)
	} else if parent := d.folder(filepath.Dir(path)); parent != nil {
		var err error
		info, err = parent.Lstat(filepath.Base(path))
		d.noteClosed(filepath.Dir(path), err)
	}
	same := func(file fs.FileInfo) bool { return os.SameFile(file, info) }
	if info != nil && slices.ContainsFunc(d.unseenFiles, same) {
		d.unseen, info = append(d.unseen, path), nil
	}
	d.stats[path] = info
	return info
}

func (d *disk) noteClosed(path string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		d.closed = path
	}
}

// readlink returns "" for a link that has just gone.
func (d *disk) readlink(path string) string {
	text, known := d.links[path]
	if known {
		return text
	}
	if !d.influenced(path) {
		text, _ = os.Readlink(path)
	} else if parent := d.folder(filepath.Dir(path)); parent != nil {
		text, _ = parent.Readlink(filepath.Base(path))
	}
	d.links[path] = text
	return text
}

// folder returns the handle of a folder in a root, or nil. The handle is good until the disk is next used.
func (d *disk) folder(path string) *os.Root {
	if handle := d.folders[path]; handle != nil {
		return handle
	}
	info := d.lstat(path)
	if info == nil || !info.IsDir() {
		return nil
	}
	open, name := os.OpenRoot, path
	if d.influenced(path) {
		parent := d.folder(filepath.Dir(path))
		if parent == nil {
			return nil
		}
		open, name = parent.OpenRoot, filepath.Base(path)
	}
	handle, err := openFolder(open, name, info)
	if err != nil {
		// Another user's folder is as closed to a program as it is to us.
		if !errors.Is(err, fs.ErrNotExist) && (isOurs(info) || !errors.Is(err, fs.ErrPermission)) {
			d.unsearchable[path] = true
			d.noteClosed(path, err)
			d.failedReads++
		}
		return nil
	}
	if len(d.folders) >= maxHandles {
		d.closeFolders()
	}
	d.folders[path] = handle
	return handle
}

func (d *disk) closeFolders() {
	for _, handle := range d.folders {
		_ = handle.Close()
	}
	clear(d.folders)
}

// read returns the text of a regular file, and whether it could be had.
func (d *disk) read(p place) (text string, ok bool) {
	defer func() {
		if !ok && p.isFile() {
			d.failedReads++
		}
	}()
	if !p.isFile() || p.info.Size() > maxFile || !d.spend(stepsPerCall+int(p.info.Size())/bytesPerStep) {
		return "", false
	}
	if !d.influenced(p.path) {
		return readFile(os.OpenFile, p.path, p.info)
	}
	parent := d.folder(filepath.Dir(p.path))
	if parent == nil {
		return "", false
	}
	open := func(name string, flag int, mode fs.FileMode) (*os.File, error) {
		file, err := parent.OpenFile(name, flag, mode)
		if isOurs(p.info) {
			d.noteClosed(p.path, err)
		}
		return file, err
	}
	return readFile(open, filepath.Base(p.path), p.info)
}

// list returns the paths of up to limit of a folder's entries, sorted. A negative limit is none.
func (d *disk) list(p place, limit int) []string {
	if !p.isDir() || !d.spend(stepsPerCall) {
		return nil
	}
	var dir *os.File
	if !d.roots.hold(p.path) {
		dir, _ = os.Open(p.path)
	} else if handle := d.folder(p.path); handle != nil {
		dir, _ = handle.Open(".")
	}
	if dir == nil {
		return nil
	}
	defer dir.Close()
	paths, _ := dir.Readdirnames(limit)
	for i, name := range paths {
		paths[i] = join(p.path, name)
	}
	slices.Sort(paths)
	return paths
}

// entries returns all that a folder holds. A folder that holds too much uses up every step that is left.
func (d *disk) entries(p place) []string {
	paths := d.list(p, maxEntries+1)
	if len(paths) > maxEntries {
		d.spend(maxSteps)
	}
	if !d.spend(len(paths)) {
		return nil
	}
	return paths
}

// openFolder opens the very folder that info describes.
func openFolder(open func(string) (*os.Root, error), name string, info fs.FileInfo) (*os.Root, error) {
	// The final dot makes this fail, and not block, if a FIFO has taken the folder's place.
	handle, err := open(join(name, "."))
	if err != nil {
		return nil, err
	}
	opened, err := handle.Stat(".")
	if err == nil && os.SameFile(info, opened) {
		return handle, nil
	}
	_ = handle.Close()
	if err == nil {
		err = fs.ErrNotExist
	}
	return nil, err
}

// readFile reads the very file that info describes, if that is a regular one of a reasonable size.
func readFile(open func(string, int, fs.FileMode) (*os.File, error), name string, info fs.FileInfo) (string, bool) {
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return "", false
	}
	// Files in /proc, some of which block, claim to be empty.
	if info.Size() == 0 {
		return "", true
	}
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", false
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) || !opened.Mode().IsRegular() {
		return "", false
	}
	text := make([]byte, info.Size())
	if _, err := io.ReadFull(file, text); err != nil {
		return "", false
	}
	return string(text), true
}
