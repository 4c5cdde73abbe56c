package oci

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

type process struct {
	info    backend.Info
	bundle  bundle
	cgroups cgroups
	gvisor  bool
	release func() // called last

	pid   int
	first *pidfd

	stdin, stdout, stderr *os.File
	tail                  tail.Buffer
	drained               chan struct{} // closed when stderr ends

	closing sync.Once
	closed  error
}

func (p *process) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *process) Write(b []byte) (int, error) { return p.stdin.Write(b) }
func (p *process) Info() backend.Info          { return p.info }

// lastWords returns the end of stderr, once all of it has had time to arrive.
func (p *process) lastWords() string {
	select {
	case <-p.drained:
	case <-time.After(time.Second):
	}
	return p.tail.String()
}

func (p *process) Cause() error {
	said := p.lastWords()
	// The counter includes earlier kills of other processes, so a first process
	// that explained itself is believed. gVisor complains as it dies.
	if (said == "" || p.gvisor) && p.cgroups.memoryKilled(p.bundle.name) {
		return backend.ErrOutOfMemory
	} else if said == "" {
		return errors.New("the sandbox's first process ended without a message")
	}
	return fmt.Errorf("the sandbox's first process ended: %s", said)
}

func (p *process) Close() error {
	p.closing.Do(func() {
		p.closed = p.first.kill()
		for _, pipe := range []*os.File{p.stdin, p.stdout, p.stderr} {
			pipe.Close()
		}
		if p.closed == nil {
			p.closed = p.bundle.remove()
		}
		if p.release != nil {
			p.release()
		}
	})
	return p.closed
}

// A pidfd holds a process that is not our child, safe from the reuse of its pid.
// A nil one stands for a process that has gone.
type pidfd struct{ fd int }

func openProcess(pid int) (*pidfd, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, nil
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	return &pidfd{fd}, nil
}

// kill ends the process, waits for it and lets go. The first process of a PID
// namespace ends only after all the others have.
func (p *pidfd) kill() error {
	if p == nil {
		return nil
	}
	defer unix.Close(p.fd)
	if err := unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot kill the sandbox: %w", err)
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, 1000); n > 0 {
			// Where glovebox is PID 1 or a subreaper, the orphan became its child.
			_ = unix.Waitid(unix.P_PIDFD, p.fd, nil, unix.WEXITED|unix.WNOHANG, nil)
			return nil
		}
	}
	return fmt.Errorf("the sandbox is still there %v after it was killed; a mount that it uses may be stuck", patience)
}
