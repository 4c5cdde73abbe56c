package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// killTimeout bounds the wait for the kernel to end a sandbox.
const killTimeout = 10 * time.Second

// A PidFD holds a process that is not our child, safe from the reuse of its pid.
// A nil one stands for a process that has gone.
type PidFD struct{ FD int }

// OpenProcess returns the PidFD of a process.
func OpenProcess(pid int) (*PidFD, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, nil
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	return &PidFD{fd}, nil
}

// Kill ends the process, waits for it and closes the descriptor. The first
// process of a PID namespace ends only after all the others have.
func (p *PidFD) Kill() error {
	if p == nil {
		return nil
	}
	defer unix.Close(p.FD)
	if err := unix.PidfdSendSignal(p.FD, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot kill the sandbox: %w", err)
	}
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.FD), Events: unix.POLLIN}}, 1000); n > 0 {
			// Where glovebox is PID 1 or a subreaper, the orphan became its child.
			_ = unix.Waitid(unix.P_PIDFD, p.FD, nil, unix.WEXITED|unix.WNOHANG, nil)
			return nil
		}
	}
	return fmt.Errorf("the sandbox is still there %v after it was killed; a mount of it may be stuck", killTimeout)
}
