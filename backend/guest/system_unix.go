//go:build unix

package guest

import (
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

func (c *child) signal(signal syscall.Signal) {
	select {
	case <-c.done(): // Its pid may be another's by now.
	default:
		_ = syscall.Kill(c.pid, signal)
	}
}

func (c *child) kill() { c.signal(syscall.SIGKILL) }

func (c *child) signalGroup(signal syscall.Signal) {
	if group, err := syscall.Getpgid(c.pid); err == nil {
		_ = syscall.Kill(-group, signal)
	}
}

// attributes gives a child a process group of its own, so that what it sends to its group does not reach the guest.
func (c command) attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: c.terminal, Setctty: c.terminal, Setpgid: !c.terminal}
}

// descriptorNames returns what the shim calls its descriptors after the first three.
func descriptorNames(files []*os.File) (names []string) {
	for number := 3; number < len(files); number++ {
		names = append(names, strconv.Itoa(number))
	}
	return names
}

// socketPair returns our end of a new pair.
func (p *process) socketPair() *os.File {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		p.failure = errors.Join(p.failure, err)
		return nil
	}
	unix.CloseOnExec(pair[0])
	unix.CloseOnExec(pair[1])
	p.theirs = append(p.theirs, os.NewFile(uintptr(pair[1]), "channel"))
	return os.NewFile(uintptr(pair[0]), "channel")
}

func asConn(file *os.File) (net.Conn, error) {
	defer file.Close()
	return net.FileConn(file)
}

// readNow returns how many bytes it could read without waiting.
func readNow(file *os.File, buffer []byte) (n int) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	return max(n, 0)
}

// pollable returns a file whose reads hold no thread, and can be interrupted.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "descriptor "+strconv.Itoa(fd))
}

func openTerminal(root root, size protocol.Size) (*terminal, error) {
	master, slave, err := root.openTerminal()
	if err != nil {
		return nil, err
	}
	t := &terminal{pollable(master), slave}
	t.resize(size)
	return t, nil
}

func (t *terminal) resize(size protocol.Size) {
	if raw, err := t.master.SyscallConn(); err == nil {
		window := unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)}
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &window) })
	}
}

// childrensTime returns the processor time of the children that have ended.
func childrensTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
