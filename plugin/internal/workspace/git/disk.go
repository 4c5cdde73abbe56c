package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	maxFile    = 4 << 20 // bytes
	maxEntries = 4096    // in a hooks, modules or worktrees folder

	// maxSteps bounds the work that a workspace can cause. A step is one name in a path, or a few bytes read.
	maxSteps     = 1_000_000
	bytesPerStep = 16
	stepsPerCall = 20 // for asking the kernel
)

// A disk is the inspector's way to the file system. Its paths are free of links. It reads through confined handles, so
// a program that swaps in a link meanwhile gains nothing.
type disk struct {
	roots       roots // the writable places
	unseen      roots
	unseenFiles []fs.FileInfo // to know them under another spelling

	stats       map[string]fs.FileInfo // nil for a path that does not exist
	steps       int
	failedReads int
	// locked is a file or folder whose mode kept something from being read, though a program could change that mode.
	locked string
}

func newDisk(writable roots, unseen []string) *disk {
	d := &disk{roots: writable, stats: map[string]fs.FileInfo{}}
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
func (d *disk) incomplete() bool { return d.locked != "" || !d.spend(0) }

func (d *disk) isUnseen(path string) bool {
	cover := d.unseen.of(path)
	return cover != "" && len(cover) >= len(d.roots.of(path))
}

// influenced reports whether a program could have chosen what is at path. A root is a mount point, and stays in place.
func (d *disk) influenced(path string) bool {
	root := d.roots.of(path)
	return root != "" && root != path
}

// note takes in why a file or folder could not be read.
func (d *disk) note(path string, err error) {
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case !d.roots.hold(path), errno == 0, errno == syscall.ENOTDIR, errors.Is(err, fs.ErrNotExist):
	case errno == syscall.ENAMETOOLONG && len(path) < maxPath/2: // No file can have that name.
	case errors.Is(err, fs.ErrPermission):
		// Another user's file is as closed to a program as it is to us.
		for at := path; d.roots.hold(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
			if info := d.stats[at]; info != nil && isOurs(info) && (at == path || info.Mode()&0o500 != 0o500) {
				d.locked = at
				d.failedReads++
			}
		}
	default:
		d.spend(maxSteps)
	}
}

// at returns what is at path, with no link followed. There is nothing at a path that is unseen or out of reach.
func (d *disk) at(path string) place {
	info, known := d.stats[path]
	if known || d.isUnseen(path) || d.influenced(path) && !d.at(filepath.Dir(path)).isDir() {
		return place{path: path, info: info}
	}
	d.spend(stepsPerCall)
	info, err := os.Lstat(path)
	d.note(filepath.Dir(path), err)
	same := func(file fs.FileInfo) bool { return os.SameFile(file, info) }
	if info != nil && slices.ContainsFunc(d.unseenFiles, same) {
		d.unseen, info = append(d.unseen, path), nil
	}
	d.stats[path] = info
	return place{path: path, info: info}
}

func (d *disk) exists(path string) bool { return d.at(path).info != nil }

func (d *disk) readlink(path string) (text string, err error) {
	if !d.influenced(path) {
		return os.Readlink(path)
	}
	d.spend(stepsPerCall)
	err = hostfs.At(policy.Files{Write: d.roots}, path, func(dir *os.Root, name string) error {
		text, err = dir.Readlink(name)
		return err
	})
	d.note(filepath.Dir(path), err)
	return text, err
}

// read returns the text of a regular file, and whether it could be had.
func (d *disk) read(p place) (text string, ok bool) {
	// Files in /proc, some of which block, claim to be empty.
	if !p.isFile() || p.info.Size() == 0 {
		return "", p.isFile()
	}
	if p.info.Size() <= maxFile && d.spend(stepsPerCall+int(p.info.Size())/bytesPerStep) {
		text, _, err := hostfs.Read(policy.Files{Write: d.roots}, p.path, maxFile+1)
		if d.note(p.path, err); err == nil && len(text) <= maxFile {
			return text, true
		}
	}
	d.failedReads++
	return "", false
}

// list returns the paths of up to limit of a folder's entries, sorted. A negative limit is none.
func (d *disk) list(p place, limit int) []string {
	if !p.isDir() || !d.spend(stepsPerCall) {
		return nil
	}
	paths, err := hostfs.Names(policy.Files{Write: d.roots}, p.path, limit)
	d.note(p.path, err)
	for i, name := range paths {
		paths[i] = join(p.path, name)
	}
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
