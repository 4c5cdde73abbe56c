package filter

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call is a system call's number and first arguments. The tests' own are invalid, so that none makes or changes
// anything even if it is let through.
type call [4]uintptr

const invalid = ^uintptr(0)

// under returns a call's error on a thread that has the filter, if there is one. The thread ends with its goroutine.
func under(t *testing.T, filter []byte, c call) unix.Errno {
	result := make(chan unix.Errno)
	go func() {
		runtime.LockOSThread()
		if filter != nil {
			program := unix.SockFprog{
				Len:    uint16(len(filter) / unix.SizeofSockFilter),
				Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0])),
			}
			_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
			_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
				uintptr(unsafe.Pointer(&program)))
			if errno != 0 {
				t.Errorf("install the filter: %v", errno)
			}
		}
		_, _, errno := unix.Syscall6(c[0], c[1], c[2], c[3], 0, 0, 0)
		result <- errno
	}()
	return <-result
}

func expectRefused(t *testing.T, filter []byte, want bool, calls ...call) {
	t.Helper()
	for _, c := range calls {
		if control, got := under(t, nil, c), under(t, filter, c); control == unix.EPERM || (got == unix.EPERM) != want {
			t.Errorf("call %d: %v with the filter, and %v without", c, got, control)
		}
	}
}

func TestSharedKeepsFromTheHostsObjects(t *testing.T) {
	const noSuchKey = 0x676c6f76
	for _, unixSockets := range []bool{false, true} {
		expectRefused(t, Shared(unixSockets), true,
			call{unix.SYS_SHMGET, noSuchKey}, call{unix.SYS_SHMAT, invalid}, call{unix.SYS_SHMCTL, invalid},
			call{unix.SYS_SEMGET, noSuchKey}, call{unix.SYS_SEMOP, invalid}, call{unix.SYS_SEMTIMEDOP, invalid},
			call{unix.SYS_SEMCTL, invalid}, call{unix.SYS_MSGGET, noSuchKey}, call{unix.SYS_MSGSND, invalid},
			call{unix.SYS_MSGRCV, invalid}, call{unix.SYS_MSGCTL, invalid}, call{unix.SYS_MQ_OPEN},
			call{unix.SYS_MQ_UNLINK}, call{unix.SYS_PRLIMIT64, uintptr(os.Getpid())})
		expectRefused(t, Shared(unixSockets), false, call{unix.SYS_PRLIMIT64, 0})
	}
}

func TestSealedLeavesOnlyUnixSockets(t *testing.T) {
	for _, number := range []uintptr{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		for _, family := range []uintptr{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_PACKET, unix.AF_VSOCK} {
			expectRefused(t, Sealed(), family != unix.AF_UNIX, call{number, family, invalid})
		}
	}
	// A ring can make sockets too.
	if got := under(t, Sealed(), call{unix.SYS_IO_URING_SETUP}); got != unix.ENOSYS {
		t.Errorf("io_uring_setup: %v", got)
	}
}
