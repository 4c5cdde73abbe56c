package hostfs

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/glovebox-sh/glovebox/policy"
)

// Enter opens the folder that has a name in dir, and never one that a link leads to. Its caller has asked the policy.
func Enter(dir *os.Root, name string) (*os.Root, error) { return enter(dir, name, nil) }

// Parent opens the folder that holds path, and follows no link on the way. Its caller has asked the policy.
func Parent(files policy.Files, path string) (*os.Root, error) {
	return descend(files, filepath.Dir(path), nil)
}

// OpenIn opens the regular file that has a name in dir, and never one that a link leads to. Its caller has asked
// the policy. flag must not create or truncate, which would happen before the file is known to be the right one.
func OpenIn(dir *os.Root, name string, flag int) (*os.File, error) {
	return openRegular(dir, name, flag, name)
}

// openRegular is OpenIn with errors that call the file shownAs.
func openRegular(dir *os.Root, name string, flag int, shownAs string) (*os.File, error) {
	named, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !named.Mode().IsRegular() {
		return nil, notRegular(shownAs)
	}
	file, err := dir.OpenFile(name, flag|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(named, opened) {
		_ = file.Close()
		return nil, changed(shownAs)
	}
	return file, nil
}
