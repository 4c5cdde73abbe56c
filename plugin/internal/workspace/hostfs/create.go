package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/policy"
)

// CheckCreate returns the real path of a file that may be saved.
func CheckCreate(files policy.Files, path string) (string, error) {
	real, err := judge(files, path, files.CheckWrite)
	if err != nil {
		return "", err
	}
	if files.Mode != policy.DangerFullAccess && inGit(real) {
		return "", &policy.Denial{Path: path,
			Reason: "nothing is saved into .git, because git on the host runs what is there"}
	}
	if info, err := os.Lstat(real); err == nil && !info.Mode().IsRegular() {
		return "", notRegular(path)
	}
	return real, nil
}

// inGit goes by the name, since a repository that does not exist yet is in nobody's list of protected paths.
func inGit(path string) bool {
	isGit := func(name string) bool { return strings.EqualFold(strings.TrimRight(name, ". "), ".git") }
	return slices.ContainsFunc(strings.Split(path, string(filepath.Separator)), isGit)
}

// A File is a file being saved. Nothing is at its path until Commit.
type File struct {
	// Committed, if it is set, is called once the file is in place.
	Committed func(path string)

	tmp     *os.File
	dir     *os.Root
	tmpName string
	path    string
	made    []madeDir
}

type madeDir struct {
	parent *os.Root
	name   string
}

// Create starts to save a file that files lets programs write, making its
// parents. What it makes belongs to owner.
func Create(files policy.Files, path string, owner fileowner.Owner) (_ *File, err error) {
	f := &File{tmpName: "." + ownedname.New()}
	if f.path, err = CheckCreate(files, path); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.Abort()
		}
	}()
	folder := filepath.Dir(f.path)
	f.dir, err = descend(files, hostpath.Existing(folder), folder, func(dir *os.Root, name string) (*os.Root, error) {
		if err := f.mkdir(dir, name, owner); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		return Enter(dir, name)
	})
	if err != nil {
		return nil, err
	}
	removeOrphans(f.dir)
	if f.tmp, err = f.dir.OpenFile(f.tmpName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, err
	}
	if old, err := f.dir.Lstat(filepath.Base(f.path)); err == nil && old.Mode().IsRegular() {
		if err := f.tmp.Chmod(old.Mode().Perm()); err != nil {
			return nil, err
		}
	}
	return f, owner.Give(f.tmp)
}

// mkdir makes a folder that Abort can remove again.
func (f *File) mkdir(parent *os.Root, name string, owner fileowner.Owner) error {
	kept, err := parent.OpenRoot(".")
	if err != nil {
		return err
	}
	if err := parent.Mkdir(name, 0o777); err != nil {
		_ = kept.Close()
		return err
	}
	f.made = append(f.made, madeDir{kept, name})
	return owner.GiveDir(parent, name)
}

// removeOrphans removes what a killed glovebox was saving.
func removeOrphans(dir *os.Root) {
	f, err := dir.Open(".")
	if err != nil {
		return
	}
	defer f.Close()
	names, _ := f.Readdirnames(10000)
	for _, name := range names {
		if strings.HasPrefix(name, ".") && ownedname.Orphaned(name[1:]) {
			_ = dir.Remove(name)
		}
	}
}

func (f *File) Write(p []byte) (int, error) { return f.tmp.Write(p) }

// Commit puts the file in place. operation is "create" or "update".
func (f *File) Commit() (path, operation string, err error) {
	defer f.Abort()
	if err := errors.Join(f.tmp.Sync(), f.tmp.Close()); err != nil {
		return "", "", err
	}
	operation = "update"
	switch old, err := f.dir.Lstat(filepath.Base(f.path)); {
	case errors.Is(err, fs.ErrNotExist):
		operation = "create"
	case err != nil || !old.Mode().IsRegular():
		return "", "", notRegular(f.path)
	}
	if err = f.dir.Rename(f.tmpName, filepath.Base(f.path)); err == nil && f.Committed != nil {
		f.Committed(f.path)
	}
	return f.path, operation, err
}

// Abort removes whatever was not committed. It may be called at any time.
func (f *File) Abort() {
	if f.dir != nil {
		_ = f.tmp.Close()
		_ = f.dir.Remove(f.tmpName)
		_ = f.dir.Close()
	}
	for _, made := range slices.Backward(f.made) {
		_ = made.parent.Remove(made.name) // fails, as it should, unless empty
		_ = made.parent.Close()
	}
	f.dir, f.made = nil, nil
}
