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
	// made has the folders that were made for it, in files.
	made  []string
	files policy.Files
}

// Create starts to save a file that files lets programs write, making its
// parents. What it makes belongs to owner.
func Create(files policy.Files, path string, owner fileowner.Owner) (_ *File, err error) {
	f := &File{tmpName: "." + ownedname.New(), files: files}
	if f.path, err = CheckCreate(files, path); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.Abort()
		}
	}()
	if err := f.makeFolder(filepath.Dir(f.path), owner); err != nil {
		return nil, err
	}
	if f.dir, err = Folder(files, filepath.Dir(f.path)); err != nil {
		return nil, err
	}
	f.removeOrphans()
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

// makeFolder makes what is missing of a folder's path.
func (f *File) makeFolder(path string, owner fileowner.Owner) error {
	if hostpath.Exists(path) || path == filepath.Dir(path) {
		return nil
	}
	if err := f.makeFolder(filepath.Dir(path), owner); err != nil {
		return err
	}
	err := At(f.files, path, func(dir *os.Root, name string) error {
		if err := dir.Mkdir(name, 0o777); err != nil {
			return err
		}
		f.made = append(f.made, path)
		return owner.GiveDir(dir, name)
	})
	if errors.Is(err, fs.ErrExist) { // Another save has just made it.
		return nil
	}
	return err
}

// removeOrphans removes what a killed glovebox was saving.
func (f *File) removeOrphans() {
	names, _ := Names(f.files, filepath.Dir(f.path), 10000)
	for _, name := range names {
		if strings.HasPrefix(name, ".") && ownedname.Orphaned(name[1:]) {
			_ = f.dir.Remove(name)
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
		_ = At(f.files, made, (*os.Root).Remove) // This fails, as it should, unless the folder is empty.
	}
	f.dir, f.made = nil, nil
}
