package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
)

// Bounds on what a guest may send besides output.
const (
	maxFigures     = 16
	MaxFigureBytes = 8 << 20
	maxNotes       = 8
	maxNoteBytes   = 1000
	maxFaults      = 16
)

// killGrace is how long the guest has to report a kill before we close on it.
const killGrace = time.Second

// A Request is one program. Paths are the sandbox's.
type Request struct {
	Source  []byte
	Workdir string
	// Venv and Packages, if set, are a virtual environment to run in and a
	// folder of installed packages.
	Venv, Packages string
	// Fonts, if set, is a folder that may hold a font list for matplotlib. The
	// last * in it stands for the stamp that Exit.Fonts gives.
	Fonts string
	// CA is an authority for the program to trust, in PEM.
	CA []byte

	// Stdout and Stderr are written as output arrives. They must not fail.
	Stdout, Stderr io.Writer
	// Figure is given each PNG in order, in parts, up to one byte past MaxFigureBytes.
	Figure func(number int, part []byte)
	// Proxy serves a connection that the program made to its proxy.
	Proxy func(context.Context, *Conn)
}

// An Exit is how a program ended.
type Exit struct {
	// Code is the exit status, unless Signal is set.
	Code, Signal int
	// Stopped says that the context ended the program.
	Stopped bool
	// OutOfMemory and OutOfPids come from the sandbox's cgroup.
	OutOfMemory, OutOfPids bool
	// Reported says that the guest gave this account, with everything dead.
	Reported bool

	Faults []Fault
	// Module is one that the program failed to import.
	Module string
	// Fonts is a digest of the fonts and the matplotlib that the program used, if any.
	Fonts string
	Notes []string
	// OwnPorts are localhost ports on which the program reached itself.
	OwnPorts []string
}

// A Fault is an OSError that ended the program or led to its end.
type Fault struct {
	Errno string // such as EROFS
	Paths []FaultPath
}

// A FaultPath is a path of a Fault, with links resolved.
type FaultPath struct {
	Path string
	// Missing is the topmost part of Path that the sandbox lacks, if any.
	Missing string
}

// Run runs the program until it ends or ctx does. The caller closes the sandbox.
func (s *Sandbox) Run(ctx context.Context, req Request) (Exit, error) {
	relay := newRelay(ctx, s.channel, req.Proxy)
	done, watched := make(chan struct{}), make(chan bool, 1)
	go func() { watched <- s.watch(ctx, done, req) }()

	exit, err := s.collect(req, relay)
	close(done)
	if err != nil {
		if !errors.Is(err, errProtocol) && ctx.Err() == nil {
			err = s.cause(err)
		}
		_ = s.Close()
	}
	// A guest that no longer reads would hold our writers for ever.
	unblock := time.AfterFunc(killGrace, func() { _ = s.Close() })
	defer unblock.Stop()
	relay.close()
	killed := <-watched

	switch {
	case err == nil:
		exit.Stopped = killed && exit.Signal != 0
	case ctx.Err() != nil:
		exit.Signal, exit.Stopped = sigkill, true
	case errors.Is(err, backend.ErrOutOfMemory):
		exit.Signal, exit.OutOfMemory = sigkill, true
	default:
		return exit, fmt.Errorf("the sandbox ended while the program ran: %w", err)
	}
	return exit, nil
}

const sigkill = 9

// watch sends the request, and a kill if ctx ends first. It reports whether it killed.
func (s *Sandbox) watch(ctx context.Context, done <-chan struct{}, req Request) bool {
	// This outlives watch, which returns as soon as it has sent the kill.
	go func() {
		select {
		case <-done:
			return
		case <-ctx.Done():
		}
		select {
		case <-done:
		case <-time.After(killGrace):
			_ = s.Close()
		}
	}()
	// A failed write shows as a failed read.
	_ = s.channel.send(req.encode())
	select {
	case <-done:
		return false
	case <-ctx.Done():
		_ = s.channel.send('K', 0, nil)
		return true
	}
}

func (r Request) encode() (kind byte, stream uint32, payload []byte) {
	payload = []byte("workdir=" + r.Workdir)
	for _, field := range [][2]string{{"venv", r.Venv}, {"packages", r.Packages}, {"fonts", r.Fonts}, {"ca", string(r.CA)}} {
		if field[1] != "" {
			payload = fmt.Appendf(payload, "\x00%s=%s", field[0], field[1])
		}
	}
	if r.Venv != "" || r.Packages != "" {
		stream = 1
	}
	return 'R', stream, slices.Concat(payload, []byte{0, 0}, r.Source)
}

// collect handles frames up to the exit report.
func (s *Sandbox) collect(req Request, relay *relay) (exit Exit, err error) {
	var figure, figureSize int
	for {
		f, err := s.channel.receive()
		if err != nil {
			return exit, err
		}
		switch f.kind {
		case '1':
			_, _ = req.Stdout.Write(f.payload)
		case '2':
			_, _ = req.Stderr.Write(f.payload)
		case 'n':
			if len(exit.Notes) < maxNotes {
				exit.Notes = append(exit.Notes, string(f.payload[:min(len(f.payload), maxNoteBytes)]))
			}
		case 'L':
			if port := string(f.payload); len(port) <= 5 && len(exit.OwnPorts) < 64 && !slices.Contains(exit.OwnPorts, port) {
				exit.OwnPorts = append(exit.OwnPorts, port)
			}
		case 'f':
			exit.Faults, exit.Module = parseFacts(f.payload)
		case 'g':
			if int(f.stream) > figure {
				figure, figureSize = int(f.stream), 0
			}
			figureSize += len(f.payload)
			if int(f.stream) != figure || figure >= maxFigures || figureSize > MaxFigureBytes+1 {
				return exit, fmt.Errorf("%w: too many figures, or too large", errProtocol)
			}
			if req.Figure != nil {
				req.Figure(figure, f.payload)
			}
		case 'x':
			return exit, exit.parse(f.payload)
		default:
			if err := relay.handle(f); err != nil {
				return exit, err
			}
		}
	}
}

func (e *Exit) parse(payload []byte) error {
	for key, value := range fields(payload) {
		switch key {
		case "code":
			code, err := strconv.Atoi(value)
			if err != nil || code < -127 {
				return fmt.Errorf("%w: a bad exit status", errProtocol)
			}
			e.Code, e.Signal, e.Reported = max(code, 0), max(-code, 0), true
		case "fonts":
			e.Fonts = value
		case "limit":
			e.OutOfMemory = e.OutOfMemory || value == "memory"
			e.OutOfPids = e.OutOfPids || value == "pids"
		}
	}
	if !e.Reported {
		return fmt.Errorf("%w: no exit status", errProtocol)
	}
	return nil
}

func parseFacts(payload []byte) (faults []Fault, module string) {
	for key, value := range fields(payload) {
		last := len(faults) - 1
		switch {
		case len(value) > 4096:
		case key == "module" && module == "":
			module = value
		case key == "errno" && len(faults) == maxFaults:
			return faults, module
		case key == "errno":
			faults = append(faults, Fault{Errno: value})
		case key == "path" && last >= 0 && len(faults[last].Paths) < 2:
			faults[last].Paths = append(faults[last].Paths, FaultPath{Path: value})
		case key == "missing" && last >= 0 && len(faults[last].Paths) > 0:
			paths := faults[last].Paths
			paths[len(paths)-1].Missing = value
		}
	}
	return faults, module
}
