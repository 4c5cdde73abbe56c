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

// This file is the inspector's way to the file system. Its paths are free of links. It reads through confined handles,
// so a program that swaps in a link meanwhile gains nothing.

// spend counts work, and reports whether it may go on.
func (in *inspector) spend(steps int) bool {
	in.steps += steps
	return in.steps <= maxSteps
}

// incomplete reports whether something could not be looked at.
func (in *inspector) incomplete() bool { return in.locked != "" || !in.spend(0) }

func (in *inspector) isUnseen(path string) bool {
	cover := in.unseen.of(path)
	return cover != "" && len(cover) >= len(in.roots.of(path))
}

// influenced reports whether a program could have chosen what is at path. A root is a mount point, and stays in place.
func (in *inspector) influenced(path string) bool {
	root := in.roots.of(path)
	return root != "" && root != path
}

// note takes in why a file or folder could not be read.
func (in *inspector) note(path string, err error) {
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case !in.roots.hold(path), errno == 0, errno == syscall.ENOTDIR, errors.Is(err, fs.ErrNotExist):
	case errno == syscall.ENAMETOOLONG && len(path) < maxPath/2: // No file can have that name.
	case errors.Is(err, fs.ErrPermission):
		// Another user's file is as closed to a program as it is to us.
		for at := path; in.roots.hold(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
			if info := in.stats[at]; info != nil && isOurs(info) && (at == path || info.Mode()&0o500 != 0o500) {
				in.locked = at
				in.failedReads++
			}
		}
	default:
		in.spend(maxSteps)
	}
}

// at returns what is at path, with no link followed. There is nothing at a path that is unseen or out of reach.
func (in *inspector) at(path string) place {
	info, known := in.stats[path]
	if known || in.isUnseen(path) || in.influenced(path) && !in.at(filepath.Dir(path)).isDir() {
		return place{path: path, info: info}
	}
	in.spend(stepsPerCall)
	info, err := os.Lstat(path)
	in.note(filepath.Dir(path), err)
	same := func(file fs.FileInfo) bool { return os.SameFile(file, info) }
	if info != nil && slices.ContainsFunc(in.unseenFiles, same) {
		in.unseen, info = append(in.unseen, path), nil
	}
	in.stats[path] = info
	return place{path: path, info: info}
}

func (in *inspector) exists(path string) bool { return in.at(path).info != nil }

func (in *inspector) readlink(path string) (text string, err error) {
	if !in.influenced(path) {
		return os.Readlink(path)
	}
	in.spend(stepsPerCall)
	err = hostfs.At(policy.Files{Write: in.roots}, path, func(dir *os.Root, name string) error {
		text, err = dir.Readlink(name)
		return err
	})
	in.note(filepath.Dir(path), err)
	return text, err
}

// read returns the text of a regular file, and whether it could be had.
func (in *inspector) read(p place) (text string, ok bool) {
	// Files in /proc, some of which block, claim to be empty.
	if !p.isFile() || p.info.Size() == 0 {
		return "", p.isFile()
	}
	if p.info.Size() <= maxFile && in.spend(stepsPerCall+int(p.info.Size())/bytesPerStep) {
		text, _, err := hostfs.Read(policy.Files{Write: in.roots}, p.path, maxFile+1)
		if in.note(p.path, err); err == nil && len(text) <= maxFile {
			return text, true
		}
	}
	in.failedReads++
	return "", false
}

// list returns the paths of up to limit of a folder's entries, sorted. A negative limit is none.
func (in *inspector) list(p place, limit int) []string {
	if !p.isDir() || !in.spend(stepsPerCall) {
		return nil
	}
	paths, err := hostfs.Names(policy.Files{Write: in.roots}, p.path, limit)
	in.note(p.path, err)
	for i, name := range paths {
		paths[i] = join(p.path, name)
	}
	return paths
}

// entries returns all that a folder holds. A folder that holds too much uses up every step that is left.
func (in *inspector) entries(p place) []string {
	paths := in.list(p, maxEntries+1)
	if len(paths) > maxEntries {
		in.spend(maxSteps)
	}
	if !in.spend(len(paths)) {
		return nil
	}
	return paths
}
