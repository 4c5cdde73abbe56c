package docker

import (
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/cgroupfs"
)

// swapless reports whether the engine runs on this kernel, and that has no swap.
func (c *connection) swapless() bool {
	var system unix.Utsname
	if _, _, local := c.Owner(); !local || unix.Uname(&system) != nil {
		return false
	}
	return unix.ByteSliceToString(system.Release[:]) == c.facts.Kernel && !cgroupfs.HostSwaps()
}
