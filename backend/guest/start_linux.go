package guest

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// dumpStackSignal is SIGRTMAX, on which the shim writes its stack and dies.
const dumpStackSignal = syscall.Signal(64)

// A child is a process that the guest has started.
type child struct {
	pid int
	*tracer.Ending
}

// done is closed when the child has ended, and all that it started is dead.
func (c *child) done() <-chan struct{} { return c.Done }

// left names a background process that was killed when the child ended, if there was one.
func (c *child) left() string { return c.Left }

func (c *child) status() (code, signal int, largest int64) {
	if status := c.Status; status.Signaled() {
		return 0, int(status.Signal()), c.LargestProcess
	}
	return c.Status.ExitStatus(), 0, c.LargestProcess
}

// A starter is a thread that has the program's Landlock rules and filter, for its one child to inherit. Go can run
// no code between fork and exec. The thread then ends, so that nothing of the guest is in the program's domain.
type starter struct {
	commands chan command
	results  chan error
	pid      int
}

func (s *system) newStarter() (*starter, error) {
	t := &starter{commands: make(chan command), results: make(chan error)}
	traced := s.filter != nil && tracer.CanTrace()
	go func() {
		runtime.LockOSThread()
		err := s.confineThread()
		if t.results <- err; err != nil {
			return
		}
		c := <-t.commands
		attributes := &syscall.ProcAttr{Dir: c.dir, Env: c.env.list(), Sys: c.attributes()}
		for _, file := range c.files {
			attributes.Files = append(attributes.Files, file.Fd())
		}
		// With this the child stops for system.handle, so that it is followed from its first instruction.
		attributes.Sys.Ptrace = traced
		t.pid, err = syscall.ForkExec(c.path, c.argv, attributes)
		t.results <- err
	}()
	if err := <-t.results; err != nil {
		return nil, err
	}
	return t, nil
}

func (s *system) confineThread() error {
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	if s.filter == nil {
		return nil
	}
	if s.ruleset >= 0 {
		if _, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(s.ruleset), 0, 0); errno != 0 {
			return fmt.Errorf("its Landlock rules were refused: %w", errno)
		}
	}
	listener, err := trap.Install(s.filter)
	if err == nil {
		go trap.Serve(listener, s.handle)
	}
	return err
}

func (s *system) start(c command) (_ *child, err error) {
	if s.reaper != nil {
		return s.startInFork(c)
	}
	if err := limitStack(c.stack); err != nil {
		return nil, err
	}
	t := s.next
	if s.next = nil; t == nil {
		if t, err = s.newStarter(); err != nil {
			return nil, err
		}
	}
	if s.options.Confined {
		reserveThreads(protocol.Threads + 1) // The starter is about to end.
	}
	s.tracer.Store(nil)
	// A collection would wait for the starter, which waits for its child, which waits for another goroutine.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	t.commands <- c
	err = <-t.results
	follower := s.tracer.Load()
	switch {
	case err != nil && follower != nil:
		<-follower.Done
		fallthrough
	case err != nil:
		return nil, err
	case follower == nil:
		follower = tracer.Follow(t.pid, false)
	}
	s.raiseOOMScore(t.pid)
	return &child{t.pid, &follower.Ending}, nil
}

// limitStack sets the limit that a child inherits.
func limitStack(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_STACK, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	limit.Cur = min(uint64(bytes), limit.Max)
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_STACK, &limit))
}

// raiseOOMScore has the memory limit kill the program's processes before the guest, which can then report it.
func (s *system) raiseOOMScore(pid int) {
	if s.options.Confined {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
	}
}
