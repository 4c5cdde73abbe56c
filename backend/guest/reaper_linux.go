package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
)

// A reaper is the first process of a forked sandbox, whose guest is outside. It does only what has to be done inside:
// it forks, reaps, and makes and binds sockets. The shim's gb_reaper.py is its end, and has the messages.
type reaper struct {
	control *os.File
	top     int
	root    root
	// running is the latest child, and used the processor time of those that had ended by its end.
	running atomic.Pointer[tracer.Ending]
	used    atomic.Int64
	// gone is closed when the reaper has.
	gone chan struct{}

	// mu is held while an answer is awaited. ready has those that came unasked, by their kind, for IPv4.
	mu      sync.Mutex
	ready   map[int]int
	answers chan answer
}

// An answer is the end of a system call that a reaper made.
type answer struct {
	errno syscall.Errno
	fds   []int
}

// newReaper closes link if the reaper dies, so that the host asks its backend why.
func newReaper(control *os.File, top int, sockets []int, link io.Closer) *reaper {
	r := &reaper{
		control: control, top: top, root: root("/proc/self/fd/" + strconv.Itoa(top)), gone: make(chan struct{}),
		ready: map[int]int{unix.SOCK_STREAM: sockets[0], unix.SOCK_DGRAM: sockets[1]}, answers: make(chan answer, 1),
	}
	go func() {
		r.listen()
		_ = link.Close()
		close(r.gone)
		r.end(unix.WaitStatus(unix.SIGKILL), 0)
	}()
	return r
}

func (r *reaper) listen() {
	for {
		message, fds, _, err := receive(r.control)
		var status, used, largest int64
		switch {
		case err != nil:
			return
		case strings.HasPrefix(message, "errno "):
			errno, _ := strconv.Atoi(message[len("errno "):])
			r.answers <- answer{syscall.Errno(errno), fds}
		case message == "left":
			r.running.Load().Left = r.root.processes().InBackground()
			_ = r.send("kill")
		default:
			_, _ = fmt.Sscanf(message, "ended %d %d %d", &status, &used, &largest)
			r.used.Store(used)
			r.end(unix.WaitStatus(status), largest)
		}
	}
}

func (r *reaper) end(status unix.WaitStatus, largest int64) {
	if ending := r.running.Swap(nil); ending != nil {
		ending.Status, ending.LargestProcess = status, largest
		close(ending.Done)
	}
}

func (r *reaper) send(message string, fds ...int) error {
	raw, err := r.control.SyscallConn()
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return errors.Join(raw.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), []byte(message), rights, nil, unix.MSG_NOSIGNAL)
		return !errors.Is(err, unix.EAGAIN)
	}), err)
}

// socket returns a new socket of the sandbox's network, which does not block.
func (r *reaper) socket(family, kind int) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if fd, found := r.ready[kind]; found && family == unix.AF_INET {
		delete(r.ready, kind)
		return fd, nil
	}
	fds, err := r.ask(fmt.Sprint("socket ", family, " ", kind))
	if len(fds) == 0 {
		return -1, cmp.Or(err, error(unix.EMFILE))
	}
	return fds[0], nil
}

func (r *reaper) bind(socket int, path string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	umask := unix.Umask(0)
	unix.Umask(umask)
	_, err := r.ask(fmt.Sprintf("bind %d %s", umask, path), socket)
	return err
}

func (r *reaper) ask(message string, fds ...int) ([]int, error) {
	if err := r.send(message, fds...); err != nil {
		return nil, err
	}
	select {
	case a := <-r.answers:
		if a.errno != 0 {
			return nil, a.errno
		}
		return a.fds, nil
	case <-r.gone:
		return nil, unix.ESRCH
	}
}

// reapedTime is exact between programs, and in ticks while one runs.
func (r *reaper) reapedTime() time.Duration {
	if r.running.Load() != nil {
		return r.root.processes().Reaped()
	}
	return time.Duration(r.used.Load())
}

func (r *reaper) close() {
	_ = r.control.Close()
	<-r.gone
	r.mu.Lock()
	defer r.mu.Unlock()
	for kind, fd := range r.ready {
		_ = unix.Close(fd)
		delete(r.ready, kind)
	}
	_ = unix.Close(r.top)
}

// order returns what the reaper's child is told.
func (c command) order() python.Fields {
	fields := python.Fields{"dir=" + c.dir}
	fields.Flag("terminal", c.terminal)
	if c.forked {
		return fields
	}
	fields.Add("path", c.path)
	fields.Add("env", c.env.list()...)
	fields.Add("stack", strconv.FormatInt(c.stack, 10))
	for _, arg := range c.argv {
		fields = append(fields, "arg="+arg)
	}
	return fields
}

// startInFork has the reaper fork a child, which takes the rules and the filter that a starter would have given it.
func (s *system) startInFork(c command) (*child, error) {
	var p process
	ours := p.socketPair()
	if p.failure != nil {
		return nil, p.failure
	}
	defer ours.Close()
	fd, err := unix.FcntlInt(ours.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)); err != nil {
		return nil, errors.Join(err, p.theirs[0].Close())
	}
	talk := pollable(fd)
	defer talk.Close()
	fds, fields := []int{int(p.theirs[0].Fd())}, c.order()
	for _, file := range c.files {
		fds = append(fds, int(file.Fd()))
	}
	if fields.Flag("ruleset", s.ruleset >= 0); s.ruleset >= 0 {
		fds = append(fds, s.ruleset)
	}
	started := &child{Ending: &tracer.Ending{Done: make(chan struct{})}}
	s.reaper.running.Store(started.Ending)
	err = s.reaper.send("start", fds...)
	if _ = p.theirs[0].Close(); err != nil {
		s.reaper.end(0, 0)
		return nil, err
	}
	_, _ = talk.Write(fields.Message(s.filter))
	_, listeners, pid, err := receive(talk)
	if err != nil || s.filter != nil && len(listeners) == 0 {
		_ = talk.Close() // The child then exits, if there is one.
		<-started.Done
		return nil, errors.New("the sandbox could not start a confined process")
	}
	started.pid = pid
	if s.sacrifice(pid); s.filter != nil {
		s.tracer.Store(tracer.Trace(pid))
		go trap.Serve(listeners[0], s.handle)
	}
	if c.forked {
		return started, nil // It waits for its request.
	}
	_, _ = talk.Write([]byte{0})
	if errno, _ := io.ReadAll(talk); len(errno) > 0 {
		<-started.Done
		return nil, syscall.Errno(errno[0])
	}
	return started, nil
}
