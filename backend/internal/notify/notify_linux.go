package notify

import (
	"fmt"
	"sync"

	"github.com/glovebox-sh/glovebox/backend/internal/cgroupfs"
)

// Works reports whether a seccomp listener can let a call go on, as it can since Linux 5.5, and whether Yama lets a
// process read the memory of its descendants.
var Works = sync.OnceValue(func() bool {
	var major, minor int
	_, _ = fmt.Sscanf(cgroupfs.Read("/proc/sys/kernel/osrelease"), "%d.%d", &major, &minor)
	scope := cgroupfs.Read("/proc/sys/kernel/yama/ptrace_scope")
	return (major > 5 || major == 5 && minor >= 5) && scope != "2" && scope != "3"
})
