package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
)

// A template's guest starts itself again with its sockets to the stage and the interpreter as these descriptors.
const stageFD, interpreterFD = 20, 21

// A template serves all the sandboxes that are forked in it, from outside them. A guest of its own for each would
// cost more than all the rest of a fork. Package fork is the host's end.
type template struct {
	options protocol.Options
	inside  stage.Interior
	umask   int
	zygote  *stage.Conn
	// interpreter is nil if programs cannot run in forks of one.
	interpreter *stage.Conn
	// commands counts those that have run since the last Python program.
	commands atomic.Int64
}

// forksInterpreter reports whether a template of this guest's has one.
func (g *guest) forksInterpreter() bool {
	e, wanted := g.expected(g.Writes)
	return wanted && e.IsZero()
}

// startTemplate starts the processes that sandboxes are forked from, and then starts itself again without their powers.
func (g *guest) startTemplate() error {
	setSignals()
	g.setEnvironment("")
	// Under a loader of its own, this process has other arguments than os.Args.
	cmdline, err := os.ReadFile("/proc/self/cmdline")
	argv := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	if err == nil {
		err = startBehind(stageFD, unix.SOCK_STREAM, "/proc/self/exe", argv, append(stage.Env(), os.Environ()...), 1, 2)
	}
	if err == nil && g.forksInterpreter() {
		err = g.startTemplateInterpreter()
	}
	if err != nil {
		return fmt.Errorf("cannot start a template: %w", err)
	}
	for _, fd := range []uintptr{stageFD, interpreterFD} {
		_, _ = unix.FcntlInt(fd, unix.F_SETFD, 0)
	}

	// A template may make mounts, and may have a capability. Only exec takes those from every thread.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	err = errors.Join(addFilter(filter.Forked(nil)),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	if err == nil {
		err = syscall.Exec("/proc/self/exe", argv, append(os.Environ(), protocol.ForksEnv+"=1"))
	}
	return fmt.Errorf("cannot start the guest of a template's forks: %w", err)
}

func (g *guest) startTemplateInterpreter() error {
	c := g.aheadOfRequest(protocol.Environment{})
	fields := settings(protocol.Environment{}, c.env, g.Preload)
	fields.Flag("template", true)
	requests, err := unix.MemfdCreate("requests", unix.MFD_CLOEXEC)
	if err == nil {
		_, err = unix.Pwrite(requests, fields.Message(nil), 0)
	}
	if err != nil {
		return err
	}
	return startBehind(interpreterFD, unix.SOCK_SEQPACKET, c.path, append(bootArguments(c.path), "3", "4"),
		c.env.list(), 1, 2, uintptr(requests))
}

// startBehind starts a process with an empty pipe, these files and a socket as its descriptors. Our end of the socket
// becomes fd, which closes on exec.
func startBehind(fd, kind int, path string, argv, env []string, files ...uintptr) error {
	pair, err1 := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	var stdin [2]int // Python remembers what kind of file it started with, and a program's is a pipe.
	err2 := unix.Pipe2(stdin[:], unix.O_CLOEXEC)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	files = slices.Concat([]uintptr{uintptr(stdin[0])}, files, []uintptr{uintptr(pair[1])})
	if _, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: env, Files: files}); err != nil {
		return fmt.Errorf("cannot run %s: %w", path, err)
	}
	return unix.Dup3(pair[0], fd, unix.O_CLOEXEC)
}

// serveTemplate returns when the host has gone. The end of a guest is that of all that it has started.
func (g *guest) serveTemplate() error {
	if err := shield(); err != nil {
		return err
	}
	debug.SetGCPercent(400) // Little is live, and each sandbox leaves some garbage.
	host := pollable(0)
	m, err := rights.Receive(host, make([]byte, 256<<10))
	if err != nil {
		return err
	}
	t := &template{options: g.Options, umask: unix.Umask(0)}
	unix.Umask(t.umask)
	if t.inside, err = stage.DecodeInterior(m.Data); err != nil {
		return err
	}
	g.setEnvironment("")
	if err := t.start(g.forksInterpreter()); err != nil {
		return err
	}
	// Every request has as many files, unless a cgroup could not be given one of its limits.
	scripts := map[int]*stage.Script{}
	for {
		m, err := rights.Receive(host, make([]byte, 1))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			continue // Its files were dropped, which the host sees.
		}
		link, cgroup := m.FDs[0], m.FDs[1:]
		if scripts[len(cgroup)] == nil {
			scripts[len(cgroup)] = t.inside.Reaper(len(cgroup))
		}
		go t.serveFork(pollable(link), cgroup, scripts[len(cgroup)])
	}
}

// start makes the zygote, and waits until the interpreter is ready to fork.
func (t *template) start(hasInterpreter bool) error {
	zygote, namespace, err := t.inside.StartZygote(stage.NewConn(pollable(stageFD)))
	if err != nil {
		return err
	}
	defer unix.Close(namespace)
	t.zygote = zygote
	go exitWith(zygote)
	if !hasInterpreter {
		return nil
	}
	paths, socket := "mounts", pollable(interpreterFD)
	for _, mount := range t.inside.Mounts {
		paths += "\x00" + mount.Path
	}
	_ = rights.Send(socket, []byte(paths), namespace)
	if _, err := socket.Read(make([]byte, 1)); err != nil {
		os.Exit(1) // It has said why.
	}
	t.interpreter = stage.NewConn(socket)
	go exitWith(t.interpreter)
	return nil
}

// exitWith ends the template when one of its processes has gone, so that the host starts another.
func exitWith(conn *stage.Conn) {
	_, _ = io.Copy(io.Discard, conn)
	os.Exit(1)
}

// serveFork makes a sandbox, tells the host, and is its guest until the host closes link.
func (t *template) serveFork(link *os.File, cgroup []int, script *stage.Script) {
	defer link.Close()
	defer rights.Close(cgroup...)
	conn, report, err := t.zygote.Fork(script, cgroup...)
	if err != nil {
		_, _ = link.WriteString(err.Error())
		return
	}
	r := newReaper(t, conn, report.FDs, cgroup, link)
	defer r.close()
	if rights.Send(link, []byte{0}, r.itself) != nil {
		return
	}
	g := newGuest(t.options, r.root)
	g.link = protocol.NewGuest(nil, nil, link)
	g.system = newSystem(t.options, g.link, r)
	defer g.system.close()
	g.serve()
}

// canFork reports whether the next interpreter can be a fork of the template's.
func (s *system) canFork() bool {
	return s.reaper != nil && s.reaper.template.interpreter != nil && !s.reaper.shielded
}

// expectsCommand reports whether so many commands have run in a row that an interpreter is not worth starting ahead.
func (s *system) expectsCommand() bool {
	return s.reaper != nil && s.reaper.template.commands.Load() >= 8
}

// count notes what kind of program has been asked for.
func (s *system) count(isCommand bool) {
	if s.reaper != nil && isCommand {
		s.reaper.template.commands.Add(1)
	} else if s.reaper != nil {
		s.reaper.template.commands.Store(0)
	}
}
