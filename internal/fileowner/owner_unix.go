//go:build unix

package fileowner

import (
	"io/fs"
	"syscall"
)

func ownerOf(info fs.FileInfo) Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return Owner{int(stat.Uid), int(stat.Gid)}
}
