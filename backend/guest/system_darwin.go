package guest

import (
	"os"
	"syscall"
)

func (c command) standardFiles() []*os.File { return c.files }

func (c *child) killGroup() { _ = syscall.Kill(-c.pid, syscall.SIGKILL) }

func (c *child) largest() int64 { return c.state.SysUsage().(*syscall.Rusage).Maxrss }
