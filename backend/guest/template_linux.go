package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
)

// startTemplate starts the interpreter that sandboxes are forked from, and then becomes the guest of them all.
func (g *guest) startTemplate() error {
	if g.setEnvironment(""); g.python == "" {
		return errors.New("there is no " + pythonName() + " to fork")
	}
	setSignals()
	c := g.aheadOfRequest(protocol.Environment{})
	if e, wanted := g.expected(g.Writes); !wanted || !e.IsZero() {
		g.Preload, c.env = nil, variables{} // No program will run in this interpreter.
	}
	fields := settings(protocol.Environment{}, c.env, g.Preload)
	fields.Add("template", os.Getenv(protocol.TemplateEnv))
	fields.Add("seccomp", strconv.Itoa(unix.SYS_SECCOMP))

	requests, err1 := unix.MemfdCreate("requests", unix.MFD_CLOEXEC)
	_, err2 := unix.Pwrite(requests, fields.Message(nil), 0)
	forks, err3 := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	// Under a loader of its own, this process has other arguments than os.Args.
	cmdline, err4 := os.ReadFile("/proc/self/cmdline")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return fmt.Errorf("cannot start a template: %w", err)
	}
	if _, err := syscall.ForkExec(c.path, append(bootArguments(c.path), "3", "4"), &syscall.ProcAttr{
		Env: c.env.list(), Files: []uintptr{0, 1, 2, uintptr(requests), uintptr(forks[1])},
	}); err != nil {
		return fmt.Errorf("cannot run %s: %w", c.path, err)
	}

	// A template may make mounts, and may have a capability. Only exec takes those from every thread.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	err := errors.Join(unix.Dup3(forks[0], 0, 0), addFilter(filter.Forked()),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	if err == nil {
		env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
			return strings.HasPrefix(entry, protocol.TemplateEnv+"=")
		})
		argv := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
		err = syscall.Exec("/proc/self/exe", argv, append(env, protocol.ForksEnv+"=1"))
	}
	return fmt.Errorf("cannot start the guest of a template's forks: %w", err)
}

// serveForks is the guest of each sandbox that the template makes, from outside, until the template has gone.
// A process of its own for each would cost more than all the rest of a fork.
func serveForks(options protocol.Options) error {
	if err := shield(); err != nil {
		return err
	}
	for forks := pollable(0); ; {
		_, fds, _, err := receive(forks)
		if err != nil {
			return nil //nolint:nilerr // The template has said why, if it had a reason.
		}
		go func() {
			const link, control, top, firstSocket = 0, 1, 2, 3
			socket := pollable(fds[link])
			defer socket.Close()
			r := newReaper(pollable(fds[control]), fds[top], fds[firstSocket:], socket)
			defer r.close()
			g := newGuest(options, r.root)
			g.link = protocol.NewGuest(nil, nil, socket)
			g.system = newSystem(options, g.link, r)
			defer g.system.close()
			g.serve()
		}()
	}
}

// receive returns a socket's next message, its descriptors, and its sender's pid if that was asked for.
func receive(socket *os.File) (message string, fds []int, pid int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return "", nil, 0, err
	}
	var data, control [128]byte
	var n, size int
	if closed := raw.Read(func(fd uintptr) bool {
		n, size, _, _, err = unix.Recvmsg(int(fd), data[:], control[:], unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	}); closed != nil || err != nil || n == 0 {
		return "", nil, 0, errors.Join(errors.New("the sandbox has gone"), closed, err)
	}
	parts, _ := unix.ParseSocketControlMessage(control[:size])
	for _, part := range parts {
		if sender, err := unix.ParseUnixCredentials(&part); err == nil {
			pid = int(sender.Pid)
		} else {
			fds, _ = unix.ParseUnixRights(&part)
		}
	}
	return string(data[:n]), fds, pid, nil
}
