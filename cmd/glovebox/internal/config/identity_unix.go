//go:build unix

package config

import (
	"fmt"
	"syscall"
)

// identity is the same for all names of one file, such as bind mounts and letter case give it.
func identity(path string) string {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return path
	}
	return fmt.Sprint(stat.Dev, stat.Ino)
}
