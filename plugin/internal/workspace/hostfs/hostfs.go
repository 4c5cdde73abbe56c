// Package hostfs reads and writes workspace files on a caller's behalf.
//
// A program may be rearranging the workspace at the same time. So a path is
// resolved and judged first, then opened one folder at a time with no link
// followed: what is opened is what was judged.
package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	dir, err := descend(files, filepath.Dir(real), nil)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return openRegular(dir, filepath.Base(real), os.O_RDONLY, path)
}

// descend opens a folder without following links. If mkdir is set, it is
// called for each part that is missing.
func descend(files policy.Files, path string, mkdir func(parent *os.Root, name string) error) (*os.Root, error) {
	// Nothing above the topmost writable folder can be changed by a program.
	top := path
	for at := path; filepath.Dir(at) != at; at = filepath.Dir(at) {
		parent := filepath.Dir(at)
		if _, err := os.Lstat(at); err != nil || writableRootHolds(files, parent) {
			top = parent
		}
	}
	dir, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsFuncSeq(path[len(top):], func(r rune) bool { return r == filepath.Separator }) {
		next, err := enter(dir, name, mkdir)
		_ = dir.Close()
		if err != nil {
			return nil, err
		}
		dir = next
	}
	return dir, nil
}

func writableRootHolds(files policy.Files, path string) bool {
	return policy.Files{Write: files.Write}.CheckRead(path).Allowed
}

func enter(dir *os.Root, name string, mkdir func(*os.Root, string) error) (*os.Root, error) {
	named, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) && mkdir != nil {
		if err = mkdir(dir, name); err == nil || errors.Is(err, fs.ErrExist) {
			named, err = dir.Lstat(name)
		}
	}
	if err != nil {
		return nil, err
	}
	if !named.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", filepath.Join(dir.Name(), name))
	}
	// With the final dot, a FIFO put in the folder's place fails and cannot block.
	next, err := dir.OpenRoot(name + string(filepath.Separator) + ".")
	if err != nil {
		return nil, err
	}
	if opened, err := next.Stat("."); err != nil || !os.SameFile(named, opened) {
		_ = next.Close()
		return nil, changed(name)
	}
	return next, nil
}

func notRegular(path string) error {
	return fmt.Errorf("%s is not a regular file; name a file", path)
}

func changed(path string) error {
	return fmt.Errorf("%s changed while it was being opened; try again", path)
}
