package trap

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// alwaysStopped lists the calls that every filter stops. A debugger's ptrace tells the guest to let go of a process.
func alwaysStopped() []uint32 {
	return []uint32{unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_PTRACE}
}

// writes lists the calls that change files. Those like write and ftruncate are not among them, since they need a
// descriptor that was opened for writing. The flags of openat2 are in memory, which a filter cannot read.
func writes() []uint32 {
	return append(legacyWrites(),
		unix.SYS_OPENAT2, unix.SYS_TRUNCATE, unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT, unix.SYS_LINKAT,
		unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2,
		unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT)
}

// opens gives, for each call that stops only if it opens for writing, the argument that has its flags.
func opens() map[uint32]uint32 {
	calls := legacyOpens()
	calls[unix.SYS_OPENAT] = 2
	return calls
}

// Filter returns a filter, as an array of struct sock_filter, that stops the calls of alwaysStopped. With withWrites it
// also stops every call that can change a file.
func Filter(withWrites bool) []byte {
	if !withWrites {
		return filter.Stopping(alwaysStopped(), nil)
	}
	return filter.Stopping(append(writes(), alwaysStopped()...), opens())
}

// Stops reports whether a filter may stop the call with this number.
func Stops(number int) bool {
	_, isOpen := opens()[uint32(number)]
	return isOpen || slices.Contains(append(writes(), alwaysStopped()...), uint32(number))
}

// Install puts the calling thread, and all that it starts, under a filter. The thread must be locked, and have
// no_new_privs set. The listener is closed on exec.
func Install(code []byte) (listener int, err error) {
	program := unix.SockFprog{
		Len:    uint16(len(code) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0])),
	}
	fd, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(kernel.ListenerFlags()),
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, fmt.Errorf("its seccomp filter was refused: %w", errno)
	}
	return int(fd), nil
}
