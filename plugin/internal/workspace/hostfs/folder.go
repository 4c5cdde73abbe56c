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

// A listing is a folder that programs may read, open for its names to be read.
type listing struct {
	real  string
	root  *os.Root
	names *os.File
}

func openFolder(files policy.Files, path string) (listing, error) {
	real, err := judge(files, path, files.CheckRead)
	if err != nil {
		return listing{}, err
	}
	root, err := descend(files, real, nil)
	if err != nil {
		return listing{}, err
	}
	names, err := root.Open(".")
	if err != nil {
		_ = root.Close()
		return listing{}, err
	}
	return listing{real, root, names}, nil
}

func (l listing) close() {
	_ = l.names.Close()
	_ = l.root.Close()
}

// List describes what programs can read in a folder: the first limit of the names that sort after a given one. Its
// memory does not grow with the folder.
func List(files policy.Files, path, after string, limit int) ([]fs.FileInfo, error) {
	dir, err := openFolder(files, path)
	if err != nil {
		return nil, err
	}
	defer dir.close()

	unwanted := func(name string) bool {
		return name <= after || !files.CheckRead(filepath.Join(dir.real, name)).Allowed
	}
	var names []string
	for {
		more, err := dir.names.Readdirnames(limit)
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
		if info, err := dir.root.Lstat(name); err == nil { // Otherwise it has just been removed.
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
	dir, err := descend(files, folder, nil)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	info, err := dir.Lstat(filepath.Base(real))
	if err != nil {
		return "", err
	}
	if err := before(real); err != nil {
		return "", err
	}
	err = dir.Remove(filepath.Base(real))
	if info.IsDir() && errors.Is(err, os.ErrExist) {
		return "", fmt.Errorf("%s is a folder that is not empty; remove what is in it first", path)
	}
	return real, err
}

// Names returns up to limit of the names in a folder that programs may read, in order.
func Names(files policy.Files, path string, limit int) ([]string, error) {
	dir, err := openFolder(files, path)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	names, err := dir.names.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}
