package native

import (
	"slices"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/internal/procfs"
)

// killDescendants kills all below root and waits until they are dead. It stops
// root first, so that it forks no more, and leaves it for the caller to kill.
// Orphans are found only if root is a subreaper.
func killDescendants(root int) bool {
	_ = syscall.Kill(root, syscall.SIGSTOP)
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		living := slices.DeleteFunc(procfs.Table("").Below(root), func(p procfs.Process) bool { return p.Dead })
		if len(living) == 0 {
			_, canSee := procfs.Table("").Find(root)
			return canSee
		}
		for _, p := range living {
			_ = syscall.Kill(p.Pid, syscall.SIGKILL)
		}
	}
	return false
}
