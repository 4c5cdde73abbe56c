package hostfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/policy"
)

// The functions of this file follow no link where programs can write. Their callers have asked the policy.

// Folder opens a folder, one name at a time from the outermost writable one. No program can change what is above that.
func Folder(files policy.Files, path string) (*os.Root, error) {
	top := path
	for top != filepath.Dir(top) && files.WritableRoot(filepath.Dir(top)) != "" {
		top = filepath.Dir(top)
	}
	dir, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsFuncSeq(path[len(top):], func(r rune) bool { return r == filepath.Separator }) {
		next, err := Enter(dir, name)
		_ = dir.Close()
		if err != nil {
			return nil, err
		}
		dir = next
	}
	return dir, nil
}

// At calls use with the folder that holds path, and the last name of path.
func At(files policy.Files, path string, use func(dir *os.Root, name string) error) error {
	dir, err := Folder(files, filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(dir, filepath.Base(path))
}

// Enter opens the folder that has a name in dir.
func Enter(dir *os.Root, name string) (*os.Root, error) {
	named, err := dir.Lstat(name)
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
		return nil, changed(dir, name)
	}
	return next, nil
}

// OpenIn opens the regular file that has a name in dir. flag must not create or truncate, which would happen before the
// file is known to be the right one.
func OpenIn(dir *os.Root, name string, flag int) (*os.File, error) {
	named, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !named.Mode().IsRegular() {
		return nil, notRegular(filepath.Join(dir.Name(), name))
	}
	file, err := dir.OpenFile(name, flag|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(named, opened) {
		_ = file.Close()
		return nil, changed(dir, name)
	}
	return file, nil
}

// OpenFile is OpenIn for a whole path.
func OpenFile(files policy.Files, path string, flag int) (file *os.File, err error) {
	err = At(files, path, func(dir *os.Root, name string) error {
		file, err = OpenIn(dir, name, flag)
		return err
	})
	return file, err
}

// Read returns the first limit bytes of a regular file.
func Read(files policy.Files, path string, limit int64) (string, fs.FileInfo, error) {
	file, err := OpenFile(files, path, os.O_RDONLY)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	info, statErr := file.Stat()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	return string(data), info, cmp.Or(err, statErr)
}

// Names returns up to limit of the names in a folder, in order. A negative limit is none.
func Names(files policy.Files, path string, limit int) ([]string, error) {
	dir, err := Folder(files, path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	list, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer list.Close()
	names, err := list.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}

func notRegular(path string) error {
	return fmt.Errorf("%s is not a regular file; name a file", path)
}

func changed(dir *os.Root, name string) error {
	return fmt.Errorf("%s changed while it was being opened; try again", filepath.Join(dir.Name(), name))
}
