package docker

import (
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// swapless reports whether the engine runs on this kernel, and that has no swap.
func (c *connection) swapless() bool {
	_, _, local := c.Owner()
	return local && kernel.Release() == c.facts.Kernel && !cgroup.HostSwaps()
}
