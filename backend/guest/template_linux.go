package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// becomeTemplate replaces this process with the interpreter that sandboxes are forked from. The shim's gb_template.py
// makes the first process of each a guest again, with an interpreter as its child.
func (g *guest) becomeTemplate() error {
	if g.setEnvironment(""); g.python == "" {
		return errors.New("there is no " + pythonName() + " to fork")
	}
	e, wanted := g.expected(g.Writes)
	bare := !wanted || !e.IsZero()
	c := g.aheadOfRequest(protocol.Environment{})
	if bare {
		g.Preload, c.env = nil, variables{}
	}
	fields := settings(protocol.Environment{}, c.env, g.Preload)
	fields.Add("template", os.Getenv(protocol.TemplateEnv))
	fields.Flag("bare", bare)
	fields.Add("seccomp", strconv.Itoa(unix.SYS_SECCOMP))
	fields.Add("memfd_create", strconv.Itoa(unix.SYS_MEMFD_CREATE))
	// Under a loader of its own, the process has other arguments than os.Args.
	argv, err := os.ReadFile("/proc/self/cmdline")
	fields.Add("guest", strings.Split(string(argv), "\x00")...)
	fields.Add("guest_env", slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, protocol.TemplateEnv+"=")
	})...)

	requests, err1 := unix.MemfdCreate("requests", 0)
	_, err2 := unix.Pwrite(requests, fields.Message(nil), 0)
	reports, err3 := unix.Open(os.DevNull, unix.O_WRONLY, 0)
	binary, err4 := unix.Open("/proc/self/exe", unix.O_PATH, 0)
	if err := errors.Join(err, err1, err2, err3, err4); err != nil {
		return fmt.Errorf("cannot start a template: %w", err)
	}
	arguments := append(bootArguments(c.path), strconv.Itoa(requests), strconv.Itoa(reports), strconv.Itoa(binary))
	return fmt.Errorf("cannot run %s: %w", c.path, syscall.Exec(c.path, arguments, c.env.list()))
}

// adoptFork takes charge of the interpreter that a template has left as our child, if it has.
func (s *system) adoptFork() (*process, error) {
	var pid, stdin, stdout, stderr, requests, reports, input, channel int
	if _, err := fmt.Sscan(os.Getenv(protocol.ForkEnv),
		&pid, &stdin, &stdout, &stderr, &requests, &reports, &input, &channel); err != nil {
		return nil, nil //nolint:nilerr // there is none
	}
	listener, err := s.confineFork(channel)
	if err != nil {
		return nil, fmt.Errorf("a fork could not confine itself: %w", err)
	}
	follower := tracer.Follow(pid, listener >= 0)
	if s.tracer.Store(follower); listener >= 0 {
		go trap.Serve(listener, s.handle)
	}
	s.sacrifice(pid)
	reserveThreads(protocol.Threads)
	p := &process{
		child: &child{pid, follower}, stdin: pollable(stdin), channel: os.NewFile(uintptr(channel), "channel"),
		outputs: []*output{{file: pollable(stdout)}, {file: pollable(stderr), stderr: true}},
		shim:    newShim(pollable(requests), pollable(reports)),
	}
	p.setInputFile(input)
	return p, nil
}

// confineFork sends the interpreter the rules and the filter that a starter would have given it, and returns the
// filter's listener, or -1 if there is no filter.
func (s *system) confineFork(channel int) (listener int, err error) {
	var rights []byte
	if s.ruleset >= 0 {
		rights = unix.UnixRights(s.ruleset)
	}
	if err := unix.Sendmsg(channel, append([]byte{'.'}, s.filter...), rights, nil, 0); err != nil {
		return -1, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := unix.Recvmsg(channel, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) > 0 {
			return fds[0], nil
		}
	}
	if n != 1 || s.filter != nil {
		return -1, errors.Join(errors.New("it sent no listener"), err)
	}
	return -1, nil
}
