package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/broker"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/relay"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A system is all that stands between a program and the kernel.
type system struct {
	options protocol.Options
	link    *protocol.Peer
	relay   *relay.Relay
	// reaper is set for a forked sandbox, which we are outside of.
	reaper *reaper
	root   root
	// proxy is the URL of the programs' proxy, if they have one.
	proxy string

	// filter is nil if no call is stopped. If that was asked for, untrapped says why.
	filter    []byte
	untrapped error
	// broker is nil unless writes are stopped. ruleset is the programs' Landlock rules, or -1.
	broker  *broker.Broker
	ruleset int
	// listened says that the filter has stopped a call to listen.
	listened atomic.Bool
	// next is a thread that is ready to start a process, if there is one.
	next *starter
	// tracer follows the latest process.
	tracer atomic.Pointer[tracer.Tracer]
}

func connect() *protocol.Peer {
	if os.Getenv(protocol.SocketEnv) != "" {
		return protocol.NewGuest(nil, nil, pollable(0))
	}
	// Unlike os.Stdout, this one does not end the process when the host has gone.
	stdout, _ := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 0)
	return protocol.NewGuest(os.Stdin, os.NewFile(uintptr(stdout), "stdout"), nil)
}

func newSystem(options protocol.Options, link *protocol.Peer, reaper *reaper) *system {
	// With no read-only mounts, only the broker keeps a program from chmod on the user's files.
	options.Writes = options.Writes || options.Confined && os.Getenv(protocol.PrivateEnv) != ""
	s := &system{options: options, link: link, reaper: reaper, ruleset: -1}
	socket := func(family, kind int) (int, error) {
		return unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	}
	if reaper != nil {
		s.root, socket = reaper.root, reaper.socket
	}
	s.relay = relay.New(link, string(s.root), socket)
	if options.Confined {
		s.proxy = s.relay.OfferProxy()
	}
	if options.Writes || options.Connections {
		s.untrapped = s.prepareTraps()
	}
	if s.untrapped != nil {
		s.filter, s.broker = nil, nil
	} else if s.filter != nil && reaper == nil {
		s.next, _ = s.newStarter() // If this fails, the program's own will too, and say why.
	}
	return s
}

// filters has the one that stops writes too, and the one that does not. Each is made once for all a guest's sandboxes.
var filters = map[bool]func() []byte{
	true:  sync.OnceValue(func() []byte { return trap.Filter(true) }),
	false: sync.OnceValue(func() []byte { return trap.Filter(false) }),
}

func (s *system) prepareTraps() (err error) {
	if !kernel.CanWatchWrites() {
		return errors.New("it needs Linux 5.9 or later, a kernel.yama.ptrace_scope below 2, and a seccomp listener, " +
			"which gVisor lacks and which an outer sandbox, or WSL with networkingMode=mirrored, keeps for itself")
	}
	if s.filter = filters[s.options.Writes](); !s.options.Writes {
		return nil
	}
	config := broker.Config{Root: string(s.root), Writable: s.options.Writable, Host: &host{link: s.link}}
	config.Scratch = []string{os.Getenv("HOME"), os.Getenv("TMPDIR")}
	if config.Mounts = os.Getenv(protocol.PrivateEnv) == ""; config.Mounts {
		config.Scratch = slices.DeleteFunc(interior.ScratchFolders(), func(folder string) bool {
			return folder == s.options.Workspace || slices.Contains(s.options.Writable, folder)
		})
	}
	if s.reaper != nil {
		config.Bind = s.reaper.bind
	}
	if s.options.HomeLasts {
		config.Shared = os.Getenv("HOME")
	}
	if s.broker, err = broker.New(config); err != nil {
		return err
	}
	if s.ruleset, err = s.broker.Ruleset(); err != nil {
		s.ruleset = -1
	}
	return nil
}

func (s *system) trapsWrites() bool { return s.broker != nil }

// heldWrites delivers a value once a write has had to wait for a run.
func (s *system) heldWrites() <-chan struct{} {
	if s.broker == nil {
		return nil
	}
	return s.broker.Held
}

// handle answers a call that the filter has stopped.
func (s *system) handle(call *trap.Call) {
	if call.Number == unix.SYS_BIND {
		s.relay.BeforeBind()
	}
	switch {
	case call.Number == unix.SYS_PTRACE:
		if t := s.tracer.Load(); t != nil {
			t.Yield(call)
			return
		}
		// This is a new child, which waits here to be followed before it becomes the program.
		// It still shares our memory, so we must be open to tracing for that moment. No program is alive.
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
		s.tracer.Store(tracer.Follow(call.Pid, true))
		exitOn(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		_ = call.Return(0)
	case call.Number == unix.SYS_LISTEN:
		s.listened.Store(true)
		_ = call.Continue()
	case call.Number == unix.SYS_CONNECT && s.relay.Connect(call):
	case s.broker != nil:
		s.broker.Handle(call)
	default:
		_ = call.Continue()
	}
}

// serve answers the host's questions about the program's servers, whenever they come.
func (s *system) serve(m protocol.Message) (served bool) {
	switch body := m.Body.(type) {
	case protocol.Dial:
		go s.relay.Dial(m, body.Port)
	case protocol.Ports:
		go func() {
			var ports protocol.Ports
			// To list them the kernel searches every connection of the machine, and each run asks every other.
			if s.filter == nil || s.listened.Load() {
				ports.Numbers = s.relay.Ports()
			}
			_ = s.link.Post(m.Answer(ports))
		}()
	default:
		return false
	}
	return true
}

func (s *system) welcome(hello protocol.Hello) protocol.Welcome {
	w := protocol.Welcome{Proxy: s.proxy != "", Racy: s.broker != nil && s.ruleset < 0}
	w.Writes, w.Connections = s.broker != nil, s.filter != nil
	if s.untrapped != nil {
		w.Untrapped = s.untrapped.Error()
	}
	expected := os.Getenv(protocol.MountsEnv)
	if len(hello.Paths) == 0 && expected == "" {
		return w
	}
	var mounts mountTable
	if s.reaper == nil { // The table is slow to read, and a fork has only the mounts that glovebox itself has made.
		if mounts = readMounts(); expected != "" {
			w.Foreign = mounts.outside(strings.Split(expected, " "))
		}
	}
	for _, path := range hello.Paths {
		w.Files = append(w.Files, mounts.inspect(s.root, path))
		w.Inaccessible = w.Inaccessible || path.Name == s.options.Workspace && isInaccessible(s.root.follow(path.Name))
	}
	return w
}

func (s *system) begin(c protocol.Connected) {
	s.relay.Begin(c)
	if s.broker != nil {
		s.broker.Begin(c.Writes)
	}
}

func (s *system) handleReport(report python.Report) {
	s.relay.Hear(report.Kind, report.Value(0), report.Value(1))
}

// end sends what is left to say of a run's writes and connections.
func (s *system) end(exit *protocol.Exit) {
	if s.broker != nil {
		s.broker.End()
	}
	if !exit.Alive {
		s.relay.Drain(exit.Signal == 0)
	}
	exit.OwnPorts = s.relay.TakeOwnPorts()
}

// reapedTime returns the processor time of the processes that have ended.
func (s *system) reapedTime() time.Duration {
	if s.reaper != nil {
		return s.reaper.reapedTime()
	}
	return childrensTime()
}

// close matters in a guest that outlives the sandbox.
func (s *system) close() {
	s.relay.Close()
	if s.broker != nil {
		s.broker.Close()
	}
	if s.ruleset >= 0 {
		_ = unix.Close(s.ruleset)
	}
}

func (r root) openTerminal() (master int, slave *os.File, err error) {
	var path string
	if _, err := fmt.Sscan(os.Getenv(protocol.TerminalEnv), &master, &path); err != nil { // It may open its own.
		if master, err = unix.Open(r.follow("/dev/ptmx"), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
			return -1, nil, err
		}
		number, _ := unix.IoctlGetUint32(master, unix.TIOCGPTN)
		path, _ = fmt.Sprintf("%s/dev/pts/%d", r, number), unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	if slave, err = os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		_ = unix.Close(master)
	}
	return master, slave, err
}

func (p *process) addInputFile() {
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC)
	if err != nil {
		p.failure = errors.Join(p.failure, err)
		return
	}
	p.setInputFile(fd)
	p.theirs = append(p.theirs, p.inputFile)
}

func (p *process) setInputFile(fd int) {
	var epoch [2]unix.Timespec
	_, _, _ = unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&epoch)), 0, 0, 0)
	p.inputFile = os.NewFile(uintptr(fd), "stdin")
}

func wasRead(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Atim.Sec != 0 && stat.Mtim.Sec == 0
}

func mountedNoExec(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
}
