package guest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A Request is one program: Argv, Shell or Module if one of those is set, and otherwise Source.
// Paths are the sandbox's.
type Request struct {
	// Source is Python. File, if set, is where it came from; otherwise it runs as if read from stdin.
	Source []byte
	File   string
	// Module is run as by python -m.
	Module string
	// Args follow the name of the File or Module in sys.argv.
	Args []string
	// Argv is a command, whose first word is looked up in the program's PATH.
	Argv []string
	// Shell is a command for bash -c, or for sh -c where there is no bash.
	Shell string

	Workdir     string
	Environment Environment
	// Advise says that a model wrote the program, and would be helped by Exit.Habit.
	Advise bool
	// Trial, if set, runs the program for judging.
	Trial *Trial
	// Turn, if set, leaves the interpreter alive for another Request.
	Turn Turn
	// Interrupt is asked when the context of a Turn ends. If it says yes, the turn is ended and not the interpreter.
	Interrupt func() bool
	// CA is an authority for the program to trust, in PEM.
	CA []byte

	// Stdin is read only a little ahead of the program. Nil means no input. Run does not wait for a Read that is
	// under way when the program ends, and drops what it returns.
	Stdin io.Reader
	// Stdout and Stderr are written as output arrives. They must not fail.
	Stdout, Stderr io.Writer
	// Buffered lets Python hold its stdout back as it does for any pipe, which makes printing several times
	// cheaper. It is flushed before a kill by the host, but not before a crash or a kill for memory.
	Buffered bool
	// Live says that output is read as it comes, so that a Python which the program starts must not hold any back.
	Live bool
	// Terminal, if set, gives the program a controlling terminal, which is fed Stdin and writes to Stdout.
	Terminal *Terminal
	// Signals carries the numbers of signals for the program's process group.
	Signals <-chan int
	// WantStack is asked when the context ends. If it says yes, Exit.Stack is taken before the kill.
	WantStack func() bool

	// Figure is given each PNG in order, in parts, up to one byte past MaxFigureBytes.
	Figure func(number int, part []byte)
	// Proxy serves a connection that the program made to its proxy.
	Proxy func(context.Context, *Conn)
	// Network serves those that it makes without one. It must be nil unless the sandbox has its own loopback.
	Network Network
	// Offer, which needs a Network, is given the way to the program's servers for as long as it runs.
	Offer func(Servers) (withdraw func())
	// Watcher is told of writes, if the sandbox is Watched.
	Watcher Watcher
	// CountUnnamed has it told of open files that have no name, too.
	CountUnnamed bool

	confinement   string
	networkFields []string
}

// A Terminal describes the window that a program's terminal is shown in.
type Terminal struct {
	Size Size
	// Resized carries each later size.
	Resized <-chan Size
}

// A Size is that of a terminal, in characters.
type Size struct{ Rows, Columns int }

// packed returns the size as the protocol carries it.
func (s Size) packed() uint32 { return uint32(uint16(s.Rows))<<16 | uint32(uint16(s.Columns)) }

// encode returns the payload of an R frame.
func (r Request) encode() ([]byte, error) {
	list := append([]string{"workdir=" + r.Workdir}, r.networkFields...)
	add := func(key, value string) {
		if value != "" {
			list = append(list, key+"="+value)
		}
	}
	add("environment", r.Environment.Encode())
	add("ca", string(r.CA))
	add("confinement", r.confinement)
	add("turn", string(r.Turn))
	if r.Trial != nil {
		r.Trial.addFields(add)
	}
	args := r.Args
	switch {
	case len(r.Argv) > 0:
		add("command", "argv")
		args = r.Argv
	case r.Shell != "":
		add("command", "shell")
		args = []string{r.Shell}
	case r.Module != "":
		add("module", r.Module)
	default:
		add("file", r.File)
	}
	for _, arg := range args {
		list = append(list, "arg="+arg)
	}
	if r.CountUnnamed {
		add("unnamed", "1")
	}
	if r.Advise {
		add("advise", "1")
	}
	if r.Live {
		add("live", "1")
	}
	if r.Buffered {
		add("buffered", "1")
	}
	if r.hasInput() {
		add("input", "1")
	}
	if r.Terminal != nil {
		add("size", strconv.FormatUint(uint64(r.Terminal.Size.packed()), 10))
	}
	for _, field := range list {
		if key, value, _ := strings.Cut(field, "="); strings.Contains(value, "\x00") {
			return nil, fmt.Errorf("the program's %s cannot hold a NUL byte: %.80q", key, value)
		}
	}
	return slices.Concat([]byte(strings.Join(list, "\x00")), []byte{0, 0}, r.Source), nil
}

func (r Request) hasInput() bool { return r.Stdin != nil || r.Terminal != nil }
