package stage

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage/executor"
)

// FD is the descriptor on which a stage must be given its end of a stream socket.
const FD = executor.GivenFD

// Env returns the variables that make this binary a stage.
func Env() []string { return []string{executor.Env + "=1", "GOMAXPROCS=1", "GOGC=off"} }

// A Conn is the way to a stage, which exits when it is closed. It ends by itself when the stage makes an exec.
type Conn struct {
	*os.File
	sending sync.Mutex
}

// NewConn takes our end of a stage's socket.
func NewConn(socket *os.File) *Conn { return &Conn{File: socket} }

// Send has the stage run a script, with copies of the descriptors as its files.
func (c *Conn) Send(s *Script, fds ...int) error {
	if s.err != nil {
		return s.err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	return rights.Send(c.File, s.encoded, fds...)
}

// A Report is what a stage says at the end of a script, or of its latest child, or of both.
type Report struct {
	// Answer says that a script has ended. FDs are those that it has handed back.
	Answer bool
	FDs    []int
	// Pid is the stage's own, if it was made by [Conn.Fork].
	Pid int
	// Ended says that the latest child has, and Status how.
	Ended  bool
	Status unix.WaitStatus
	// Children says that the stage still has some.
	Children bool
	// CPU is the processor time of all that it has reaped, and LargestProcess the most bytes that one of them had.
	CPU            time.Duration
	LargestProcess int64

	failed int
	errno  syscall.Errno
}

// Err returns the [Failure] of the script that the report answers, if it has failed.
func (r Report) Err(s *Script) error {
	if r.errno == 0 {
		return nil
	}
	return &Failure{*s.steps[r.failed], r.errno}
}

// Next waits for a report. It returns [io.EOF] if the stage has made an exec, or has gone.
func (c *Conn) Next() (Report, error) {
	var raw [1]executor.Report
	buffer := bytesOf(raw[:])
	m, err := rights.Receive(c.File, buffer)
	if err == nil && len(m.Data) < len(buffer) {
		err = io.ErrUnexpectedEOF
	}
	r := raw[0]
	return Report{
		Answer: r.Answer != 0, FDs: m.FDs, Pid: m.Sender, failed: int(r.Failed), errno: syscall.Errno(r.Errno),
		Ended: r.Ended != 0, Status: unix.WaitStatus(r.Status), Children: r.Children != 0,
		CPU: time.Duration(r.Microseconds) * time.Microsecond, LargestProcess: r.Kilobytes << 10,
	}, err
}

// Exec sends a script that ends in an exec, and waits until that is made.
func (c *Conn) Exec(s *Script) error {
	if err := c.Send(s); err != nil {
		return err
	}
	report, err := c.Next()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return errors.Join(err, report.Err(s))
}

// errNoChild means that a stage could not fork, or that its child died before it could answer.
var errNoChild = errors.New("the sandbox could not start a process")

// Fork sends a script that goes on in a child, and returns that child's Conn and its answer.
func (c *Conn) Fork(s *Script, fds ...int) (*Conn, Report, error) {
	ours, theirs, err := rights.Pair(unix.SOCK_STREAM)
	if err != nil {
		return nil, Report{}, err
	}
	if raw, err := ours.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1) })
	}
	err = c.Send(s, append([]int{int(theirs.Fd())}, fds...)...)
	_ = theirs.Close()
	child := NewConn(ours)
	var report Report
	if err == nil {
		report, _ = child.Next()
		if err = report.Err(s); !report.Answer || report.Pid == 0 {
			err = errNoChild
		}
	}
	if err != nil {
		_ = child.Close()
	}
	return child, report, err
}
