package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

const (
	// killGrace is how long the guest has to report a kill before we close on it.
	killGrace = time.Second
	sigkill   = 9
)

// A run is the host's side of one program. Each feature adds to it what it needs.
type run struct {
	Request
	channel *channel
	exit    Exit

	// handlers deal with the guest's frames, by kind, one at a time. An error ends the sandbox. A handler never
	// writes to the channel, since the guest may be blocked writing to us.
	handlers map[byte]func(frame) error
	// senders each run in a goroutine once the request has been sent, and must return when done is closed.
	senders []func()
	done    chan struct{}
	// atEnd is called, in order, after the last frame.
	atEnd []func()
}

// Run runs the program until it ends or ctx does. The caller closes the sandbox.
func (s *Sandbox) Run(ctx context.Context, req Request) (Exit, error) {
	req.confinement = confinement(s.Info().Guarantees)
	req.networkFields = s.networkFields(ctx, req.Network)
	payload, err := req.encode()
	if err != nil {
		return Exit{}, err
	}
	r := &run{Request: req, channel: s.channel, done: make(chan struct{})}
	r.handlers = map[byte]func(frame) error{
		'n': r.exit.addNote,
		'L': r.exit.addOwnPort,
		'f': r.exit.setFacts,
		'x': r.exit.setStatus,
	}
	r.carryOutput()
	r.carryFigures()
	r.carryInput()
	r.carrySignals()
	r.carryTrial()
	if req.Turn == "" {
		r.carryConnections(ctx, s)
	} else {
		s.carryLastingConnections(r)
	}
	untilKilled, release := req.untilKilled(ctx)
	defer release()
	r.carryWrites(untilKilled, s.links)
	killed := false
	r.senders = append(r.senders, func() { killed = r.killWhenEnded(ctx) })

	go s.closeIfKillFails(untilKilled, r.done)
	var sending sync.WaitGroup
	sending.Go(func() {
		// A failed write shows as a failed read.
		r.sendFiles()
		_ = r.channel.send('R', 0, payload)
		for _, send := range r.senders {
			sending.Go(send)
		}
	})
	err = r.receive()
	close(r.done)
	if err != nil {
		if !errors.Is(err, errProtocol) && ctx.Err() == nil {
			err = s.cause(err)
		}
		_ = s.Close()
	}
	// A guest that has stopped reading would hold our senders for ever.
	unblock := time.AfterFunc(killGrace, func() { _ = s.Close() })
	defer unblock.Stop()
	sending.Wait()
	for _, finish := range r.atEnd {
		finish()
	}

	exit := r.exit
	switch {
	case err == nil:
		exit.Stopped = killed && (exit.Signal != 0 || exit.interrupted || req.Turn == Pause && exit.Alive)
	case ctx.Err() != nil:
		exit.Code, exit.Signal, exit.Stopped = 0, sigkill, true
	case errors.Is(err, backend.ErrOutOfMemory):
		exit.Signal, exit.OutOfMemory = sigkill, true
	default:
		return exit, fmt.Errorf("the sandbox ended while the program ran: %w", err)
	}
	return exit, nil
}

// receive handles frames up to the report of the end.
func (r *run) receive() error {
	for !r.exit.Reported {
		f, err := r.channel.receive()
		if err != nil {
			return err
		}
		handle := r.handlers[f.kind]
		if handle == nil {
			return fmt.Errorf("%w: an unexpected frame %q", errProtocol, f.kind)
		}
		if err := handle(f); err != nil {
			return err
		}
	}
	return nil
}

// killWhenEnded asks the guest to kill the program if ctx ends first, and reports whether it did so.
func (r *run) killWhenEnded(ctx context.Context) bool {
	select {
	case <-r.done:
		return false
	case <-ctx.Done():
	}
	var wishes uint32
	if r.Buffered {
		wishes |= killFlushes
	}
	if r.WantStack != nil && r.WantStack() {
		wishes |= killTakesStack
	}
	if r.interrupts() {
		wishes |= killInterrupts
	}
	_ = r.channel.send('K', wishes, nil)
	return true
}

// The bits of a K frame's stream.
const (
	killFlushes = 1 << iota
	killTakesStack
	killInterrupts
)

// closeIfKillFails ends the sandbox from outside if the guest does not report soon after ctx has ended.
func (s *Sandbox) closeIfKillFails(ctx context.Context, done <-chan struct{}) {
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
}

func (r *run) carryOutput() {
	var last tail.Buffer
	for kind, w := range map[byte]io.Writer{'1': r.Stdout, '2': r.Stderr} {
		r.handlers[kind] = func(f frame) error {
			if r.Shell != "" || len(r.Argv) > 0 {
				_, _ = last.Write(f.payload)
			}
			if w != nil {
				_, _ = w.Write(f.payload)
			}
			return nil
		}
	}
	r.handlers['t'] = func(f frame) error {
		r.exit.Stack = describeStack(string(f.payload), r.Request)
		return nil
	}
	r.atEnd = append(r.atEnd, func() {
		if r.exit.Code != 0 {
			r.exit.Complaints = permissionErrors(last.String())
		}
		if r.exit.Code != statusNotFound {
			r.exit.NotFound = ""
		} else if r.exit.NotFound == "" {
			r.exit.NotFound = missingCommand(last.String())
		}
	})
}

func (r *run) carryFigures() {
	var current uint32
	var size int
	r.handlers['g'] = func(f frame) error {
		if f.stream > current {
			current, size = f.stream, 0
		}
		size += len(f.payload)
		if f.stream != current || current >= maxFigures || size > MaxFigureBytes+1 {
			return fmt.Errorf("%w: too many figures, or too large", errProtocol)
		}
		if r.Figure != nil {
			r.Figure(int(current), f.payload)
		}
		return nil
	}
}
