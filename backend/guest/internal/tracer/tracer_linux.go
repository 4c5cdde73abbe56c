package tracer

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/internal/procfs"
)

// WakeSignal interrupts the tracer's wait. It must have a handler, without SA_RESTART.
const WakeSignal = unix.SIGPWR

// restartAlways is the kernel's ERESTARTNOINTR: the call is made again whatever the signal's handler.
const restartAlways = 513

// An Ending is how a program ended.
type Ending struct {
	// Done is closed when the program has ended and all its descendants are dead. The other fields are then set.
	Done   chan struct{}
	Status unix.WaitStatus
	// LargestProcess is the most memory that any one process had, in bytes.
	LargestProcess int64
	// Left names a background process that outlived the program.
	Left string
}

// A Tracer follows one program.
type Tracer struct {
	Ending
	thread   int
	requests chan *trap.Call
	// wanted has each process that is to be let go at its next stop, and the call that waits for that, if any.
	wanted map[int]*trap.Call
}

// CanTrace reports whether tracing can help, and is not denied outright as in another application's sandbox.
func CanTrace() bool { return canRestart && errors.Is(ptrace(unix.PTRACE_CONT, 0, 0), unix.ESRCH) }

// Follow returns once pid is followed. Unless trace is set it only reaps, as it also does where tracing is denied.
// Only one may be at work at a time, since it takes every child's status.
func Follow(pid int, trace bool) *Tracer { return follow(pid, trace, 0) }

// Trace is Follow for a process that another reaps. Its Ending says only when nothing is left to trace.
func Trace(pid int) *Tracer { return follow(pid, true, unix.WNOTHREAD) }

func follow(pid int, trace bool, scope int) *Tracer {
	t := &Tracer{requests: make(chan *trap.Call, 1), wanted: map[int]*trap.Call{}}
	t.Done = make(chan struct{})
	attached := make(chan struct{})
	go func() {
		runtime.LockOSThread() // Only the thread that attached may resume a process.
		defer runtime.UnlockOSThread()
		defer close(t.Done)
		t.thread = unix.Gettid()
		if trace && CanTrace() {
			const follow = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
			_ = ptrace(unix.PTRACE_SEIZE, pid, follow|unix.PTRACE_O_EXITKILL)
		}
		close(attached)
		runtime.Gosched() // The caller might otherwise wait for Go to notice that this thread has blocked.
		t.reap(pid, scope)
	}()
	<-attached
	return t
}

func (t *Tracer) reap(program, scope int) {
	for ended, flags := false, 0; ; {
		select {
		case call := <-t.requests:
			t.interrupt(call)
		default:
		}
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WALL|scope|flags, &usage)
		switch {
		case err == unix.EINTR: //nolint:errorlint // nothing here wraps
		case err != nil:
			return
		case pid == 0:
			if t.Left == "" {
				t.Left = procfs.Table("").InBackground()
			}
			killAll()
			flags = 0
			continue
		case status.Stopped():
			t.resume(pid, status)
		default:
			t.LargestProcess = max(t.LargestProcess, usage.Maxrss<<10)
			t.released(pid)
			if pid == program && !ended && scope == 0 {
				t.Status, ended = status, true
			}
		}
		if ended {
			flags = unix.WNOHANG
		}
	}
}

func killAll() {
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	for _, process := range procfs.Table("").Descendants() {
		_ = unix.Kill(process.Pid, unix.SIGKILL)
	}
}

// resume lets a process go on as if it had never stopped.
func (t *Tracer) resume(pid int, status unix.WaitStatus) {
	request, signal := unix.PTRACE_CONT, status.StopSignal()
	if event := status >> 16; event == 0 {
		restartIfStopped(pid)
	} else {
		if event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP {
			request = unix.PTRACE_LISTEN // Job control has stopped it, and it stays so.
		}
		signal = 0
	}
	if _, wanted := t.wanted[pid]; wanted {
		request = unix.PTRACE_DETACH
	}
	_ = ptrace(request, pid, int(signal))
	t.released(pid)
}

// Yield answers a program's ptrace call, first letting go of any process that it means to trace.
func (t *Tracer) Yield(call *trap.Call) {
	if request := call.Args[0]; request != unix.PTRACE_TRACEME && request != unix.PTRACE_ATTACH &&
		request != unix.PTRACE_SEIZE {
		_ = call.Continue()
		return
	}
	go func() {
		select {
		case t.requests <- call:
		case <-t.Done:
			_ = call.Continue()
		}
		// A signal that comes just before the wait is lost.
		for len(t.requests) > 0 {
			_ = unix.Tgkill(os.Getpid(), t.thread, WakeSignal)
			select {
			case <-time.After(time.Millisecond):
			case <-t.Done:
				_ = call.Continue()
				return
			}
		}
	}()
}

// interrupt stops the process that a call wants to trace, since only one that has stopped can be let go.
func (t *Tracer) interrupt(call *trap.Call) {
	target := call.Pid
	if call.Args[0] != unix.PTRACE_TRACEME {
		target = procfs.Traced(t.thread, int(int32(call.Args[1])))
	}
	if _, taken := t.wanted[target]; taken || ptrace(unix.PTRACE_INTERRUPT, target, 0) != nil {
		_ = call.Continue()
		return
	}
	if t.wanted[target] = call; target == call.Pid {
		// It cannot stop until the call returns. It then makes the call again, as a process that we do not trace.
		t.wanted[target] = nil
		_ = call.Fail(restartAlways)
	}
}

func (t *Tracer) released(pid int) {
	if call := t.wanted[pid]; call != nil {
		_ = call.Continue()
	}
	delete(t.wanted, pid)
}

func ptrace(request, pid, data int) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, uintptr(data), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
