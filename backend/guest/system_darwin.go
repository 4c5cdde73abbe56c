package guest

import (
	"os"
	"syscall"

	"github.com/creack/pty"
)

func (root) openTerminal() (master int, slave *os.File, err error) {
	file, slave, err := pty.Open()
	if err != nil {
		return -1, nil, err
	}
	defer file.Close()
	master, err = syscall.Dup(int(file.Fd()))
	return master, slave, err
}

func (c command) standardFiles() []*os.File { return c.files }

func (c *child) killGroup() { _ = syscall.Kill(-c.pid, syscall.SIGKILL) }

func (c *child) largest() int64 { return c.state.SysUsage().(*syscall.Rusage).Maxrss }
