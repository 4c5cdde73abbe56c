//go:build unix

package git

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openForListing opens a folder as a plain file. One that came straight from os.Root would stat each of its entries.
func openForListing(dir *os.Root) (*os.File, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func systemConfig() string { return "/etc/gitconfig" }

// mine reports whether this user, and so a program, may change a file's mode.
func mine(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

func hardLinked(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink > 1 }

// hasNoSubfolder reads a folder's link count, which is 2 and one for each subfolder. Not every filesystem keeps it so,
// but the parent, which has at least this subfolder, shows whether this one does.
func hasNoSubfolder(folder, parent fs.FileInfo) bool {
	if folder == nil || parent == nil {
		return false
	}
	own, above := folder.Sys().(*syscall.Stat_t), parent.Sys().(*syscall.Stat_t)
	return own.Nlink == 2 && above.Nlink > 2 && own.Dev == above.Dev
}

// ownLikeParent gives away what root has made in a user's folder.
func ownLikeParent(dir *os.Root, name string) {
	if info, err := dir.Stat("."); err == nil && os.Geteuid() == 0 {
		stat := info.Sys().(*syscall.Stat_t)
		_ = dir.Lchown(name, int(stat.Uid), int(stat.Gid))
	}
}
