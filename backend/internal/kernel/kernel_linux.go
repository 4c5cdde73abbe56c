package kernel

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/cgroupfs"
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

// CanWatchWrites reports whether sandboxes can have the guarantee Changes. A seccomp listener must be able to hand
// over a descriptor, as it can since Linux 5.9, and Yama must let a process read the memory of its descendants.
var CanWatchWrites = sync.OnceValue(func() bool {
	scope := cgroupfs.Read("/proc/sys/kernel/yama/ptrace_scope")
	return AtLeast(5, 9) && scope != "2" && scope != "3"
})
