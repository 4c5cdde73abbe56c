//go:build unix

package git

import (
	"io/fs"
	"os"
	"syscall"
)

func systemConfig() string { return "/etc/gitconfig" }

// isOurs reports whether this user, and so a program, may change a file's mode.
func isOurs(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
