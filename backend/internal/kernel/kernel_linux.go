package kernel

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Release returns the kernel's release, as uname -r gives it, or "" if that cannot be had.
func Release() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

// AtLeast reports whether the kernel is of this version or a later one.
func AtLeast(major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(Release(), "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

// Setting returns the text of a file in /proc/sys/kernel, or "" if there is none.
func Setting(name string) string {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	return strings.TrimSpace(string(text))
}

// Landlock returns the version of Landlock's ABI, or 0 if there is no Landlock.
func Landlock() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// CanWatchWrites reports whether sandboxes can have the guarantee Changes. A seccomp listener must be able to hand
// over a descriptor, as it can since Linux 5.9, and Yama must let a process read the memory of its descendants.
var CanWatchWrites = sync.OnceValue(func() bool {
	scope := Setting("yama/ptrace_scope")
	return AtLeast(5, 9) && scope != "2" && scope != "3" && canHaveListener()
})

// canHaveListener tries one on a thread that then ends. A process can be under only one listener, and an outer sandbox
// may have that, as may WSL for its mirrored networking.
func canHaveListener() bool {
	worked := make(chan bool)
	go func() {
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		allow := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
		listener, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
			unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&allow)))
		worked <- errno == 0 && unix.Close(int(listener)) == nil
	}()
	return <-worked
}

// ListenerFlags returns those with which to install a seccomp filter that has a listener. Since Linux 5.19 a signal
// need not interrupt a call that the listener has received.
var ListenerFlags = sync.OnceValue(func() int {
	const plain = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	const best = plain | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	// The flags are checked before the filter, of which there is none here.
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, best, 0); errno == unix.EINVAL {
		return plain
	}
	return best
})
