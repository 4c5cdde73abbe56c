package lifecycle

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlarge lets a pipe carry more for each wake-up. It stops well short of the
// most allowed, because a user's pipes share 64 MiB before new ones shrink.
func enlarge(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 256<<10) })
	}
}
