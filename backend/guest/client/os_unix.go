//go:build unix

package client

import (
	"io/fs"
	"syscall"
)

func identity(info fs.FileInfo) (dev, ino uint64) {
	if info == nil {
		return 0, 0
	}
	stat := info.Sys().(*syscall.Stat_t)
	return uint64(stat.Dev), stat.Ino //nolint:unconvert // Dev is narrower on macOS.
}
