//go:build unix

package auditlog

import (
	"os"
	"syscall"
)

const noFollow = syscall.O_NOFOLLOW

// lock holds other glovebox processes off until file is closed, so that a line
// which one is still writing is not taken for a broken one.
func lock(file *os.File) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Flock(int(fd), syscall.LOCK_EX) })
	}
}
