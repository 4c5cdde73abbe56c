// Package hostfs reads and writes workspace files on a caller's behalf.
//
// A program may be rearranging the workspace at the same time. So a path is
// resolved and judged first, then opened one folder at a time with no link
// followed: what is opened is what was judged.
package hostfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/policy"
)

// judge returns the real path if check allows it. Of a path that is denied
// it tells nothing more, not even where its links lead.
func judge(files policy.Files, path string, check func(string) policy.Verdict) (string, error) {
	real, err := Resolve(files, path)
	if _, denied := errors.AsType[*policy.Denial](err); denied {
		return "", err
	}
	if err != nil {
		real = path
	}
	if verdict := check(real); !verdict.Allowed {
		if real != path {
			verdict.Reason = "it is behind a symbolic link, and " + verdict.Reason
		}
		return "", &policy.Denial{Path: path, Reason: verdict.Reason}
	}
	return real, err
}

// Open opens a regular file that files lets programs read.
func Open(files policy.Files, path string) (*os.File, error) {
	real, err := judge(files, path, files.CheckRead)
	if err != nil {
		return nil, err
	}
	return OpenFile(files, real, os.O_RDONLY)
}

// List describes what programs can read in a folder: the first limit of the names that sort after a given one. Its
// memory does not grow with the folder.
func List(files policy.Files, path, after string, limit int) ([]fs.FileInfo, error) {
	real, err := judge(files, path, files.CheckRead)
	if err != nil {
		return nil, err
	}
	dir, err := Folder(files, real)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	list, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer list.Close()

	unwanted := func(name string) bool {
		return name <= after || !files.CheckRead(filepath.Join(real, name)).Allowed
	}
	var names []string
	for {
		more, err := list.Readdirnames(limit)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(more, unwanted)...)
		slices.Sort(names)
		names = names[:min(len(names), limit)]
	}
	var entries []fs.FileInfo
	for _, name := range names {
		if info, err := dir.Lstat(name); err == nil { // Otherwise it has just been removed.
			entries = append(entries, info)
		}
	}
	return entries, nil
}

// Remove removes a file, a link or an empty folder that programs may write, and returns its real path. A link is itself
// removed, wherever it leads. before is told the real path first.
func Remove(files policy.Files, path string, before func(real string) error) (string, error) {
	folder, err := judge(files, filepath.Dir(path), files.CheckRead)
	if err != nil {
		return "", err
	}
	real := filepath.Join(folder, filepath.Base(path))
	if verdict := files.CheckWrite(real); !verdict.Allowed {
		return "", &policy.Denial{Path: path, Reason: verdict.Reason}
	}
	if inGit(real) {
		return "", &policy.Denial{Path: path, Reason: "nothing is removed from .git, which git on the host obeys"}
	}
	return real, At(files, real, func(dir *os.Root, name string) error {
		if _, err := dir.Lstat(name); err != nil {
			return err
		}
		if err := before(real); err != nil {
			return err
		}
		if err := dir.Remove(name); !errors.Is(err, os.ErrExist) {
			return err
		}
		return fmt.Errorf("%s is a folder that is not empty; remove what is in it first", path)
	})
}
