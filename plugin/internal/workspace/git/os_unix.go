//go:build unix

package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// openDir fails, and does not block, on anything but a real folder. It spares
// the five system calls with which os.Open tries to make a file pollable.
func openDir(path string) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func systemConfig() string { return "/etc/gitconfig" }

// mine reports whether this user, and so a program, may change a file's mode.
func mine(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// ownLikeParent gives away what root has made in a user's folder.
func ownLikeParent(root *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := root.Lstat(filepath.Dir(name))
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return root.Lchown(name, int(stat.Uid), int(stat.Gid))
}
