package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

const (
	// killGrace is how long the guest has to report a kill before we close on it.
	killGrace = time.Second
	sigkill   = 9
)

// A Process is a program that has been started, or one turn of an interpreter. Wait must be called.
type Process struct {
	sandbox *Sandbox
	program Program
	ctx     context.Context
	// killCtx ends when the program is killed, which for one that is interrupted is not when ctx ends.
	killCtx context.Context
	// exited is closed when the guest has reported the end.
	exited chan struct{}
	// killed says that the guest was asked to kill it.
	killed atomic.Bool
	// stopWatching ends watch.
	stopWatching func()

	// Only the link's goroutine uses these, until exited is closed or the link has ended.
	exit                    Exit
	figure, figureBytes     int
	collectedBytes          int
	hasStdin, hasOwnChannel bool

	// direct is the run's second link, if it has one, and directEnded is closed when all on it has been handled.
	direct      *protocol.Direct
	directEnded chan struct{}
	// watching is held while the Watcher is called.
	watching sync.Mutex

	// bulk is the copy from a pipe that the guest has handed over.
	bulk sync.WaitGroup
	// mu is held while output is written.
	mu sync.Mutex
	// last is the end of a command's output.
	last     tail.Buffer
	inputErr atomic.Pointer[error]
}

// Start starts a program, which is killed if ctx ends. Only one runs in a sandbox, unless it takes turns.
func (s *Sandbox) Start(ctx context.Context, program Program) (*Process, error) {
	if err := program.check(); err != nil {
		return nil, err
	}
	start := program.Start
	start.Connected = protocol.Connected{
		Input: program.Stdin != nil || program.Terminal != nil, Channel: program.Channel != nil,
		Pipeline: program.Pipeline != nil, Terminal: program.Terminal, Network: program.Network != nil,
		Writes: program.Writes,
	}
	if program.Network != nil && !s.stopsConnections {
		start.Connected.LocalPorts, start.Connected.Hold = program.Network.LocalPorts(ctx)
	}
	p := &Process{sandbox: s, program: program, ctx: ctx, exited: make(chan struct{})}
	killCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p.killCtx, p.stopWatching = killCtx, cancel
	s.connections.begin(ctx, program)
	s.running.Store(p)
	sent := make(chan struct{})
	go p.watch(sent, cancel)
	go func() {
		defer close(sent)
		_ = s.link.Send(start) // A failed write shows as a failed read.
	}()
	select {
	case <-sent:
	case <-p.exited:
	}
	return p, nil
}

// watch kills the program when its context ends, and closes the sandbox if the guest does not report that soon.
func (p *Process) watch(sent <-chan struct{}, cancel func()) {
	select {
	case <-p.ctx.Done():
	case <-p.killCtx.Done():
		return
	}
	var kill protocol.Kill
	if p.program.Cancel != nil {
		kill = p.program.Cancel()
	}
	go func() {
		<-sent
		// A Kill that came after the next turn's Start would end that turn.
		p.sandbox.killing.Lock()
		defer p.sandbox.killing.Unlock()
		if p.sandbox.running.Load() == p {
			p.killed.Store(true)
			_ = p.sandbox.link.Send(kill)
		}
	}()
	if kill.Interrupt && p.endsWithin(protocol.InterruptGrace) {
		return
	}
	if cancel(); !p.endsWithin(killGrace) {
		_ = p.sandbox.Process.Close()
	}
}

func (p *Process) endsWithin(timeout time.Duration) bool {
	select {
	case <-p.exited:
	case <-p.sandbox.ended:
	case <-time.After(timeout):
		return false
	}
	return true
}

// Signal sends the program's process group a signal.
func (p *Process) Signal(number int) { _ = p.sandbox.link.Send(protocol.Signal{Number: number}) }

// Resize changes the size of the program's terminal.
func (p *Process) Resize(size protocol.Size) { _ = p.sandbox.link.Send(size) }

// Wait returns when the program has ended and its output is written. An error means that the sandbox failed.
func (p *Process) Wait() (Exit, error) {
	s := p.sandbox
	defer p.stopWatching()
	select {
	case <-p.exited:
	case <-s.ended:
	}
	var err error
	if !p.exit.Reported {
		if err = s.failure; p.ctx.Err() == nil {
			err = s.cause()
		}
		_ = s.Process.Close()
	}
	p.bulk.Wait()
	p.endDirect()
	if p.exit.Alive {
		s.killing.Lock()
		s.killing.Unlock() //nolint:staticcheck // this only waits for a Kill that is being sent
	} else {
		s.connections.end(err == nil && p.exit.Signal == 0)
	}

	exit := p.finalExit()
	switch {
	case err == nil:
		exit.Stopped = p.killed.Load() && (exit.Signal != 0 || exit.Interrupted)
	case p.ctx.Err() != nil:
		exit.Signal, exit.Stopped = sigkill, true
	case errors.Is(err, backend.ErrOutOfMemory):
		exit.Signal, exit.OutOfMemory = sigkill, true
	default:
		return exit, fmt.Errorf("the sandbox ended while the program ran: %w", err)
	}
	return exit, nil
}

// Run starts a program and waits for it.
func (s *Sandbox) Run(ctx context.Context, program Program) (Exit, error) {
	process, err := s.Start(ctx, program)
	if err != nil {
		return Exit{}, err
	}
	return process.Wait()
}

// handle deals with a message about the run. An error ends the sandbox.
func (p *Process) handle(m protocol.Message) error {
	switch body := m.Body.(type) {
	case protocol.Output:
		_, _ = output{p, body.Stderr}.Write(body.Data)
	case protocol.Descriptor:
		return p.connect(body.Number, m.Conn)
	case protocol.Note:
		p.exit.addNote(body.Text)
	case protocol.Figure:
		return p.addFigure(body)
	case protocol.Collected:
		return p.addCollected(body)
	case protocol.Asleep:
		if p.program.Asleep == nil {
			return unexpected(body)
		}
		p.program.Asleep(body.Now)
	case protocol.Exit:
		if err := p.exit.set(body); err != nil {
			return err
		}
		p.sandbox.running.Store(nil)
		close(p.exited)
	case protocol.Refusal:
		p.addRefusal(body)
	default:
		return p.handleWrite(p.sandbox.link, m)
	}
	return nil
}

// output is the program's stdout or stderr.
type output struct {
	*Process
	stderr bool
}

func (o output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.program.IsCommand() {
		_, _ = o.last.Write(data)
	}
	w := o.program.Stdout
	if o.stderr {
		w = o.program.Stderr
	}
	if w != nil {
		_, _ = w.Write(data)
	}
	return len(data), nil
}

// connect takes the far end of one of the program's descriptors.
func (p *Process) connect(number int, conn io.ReadWriteCloser) error {
	pipe, isPipe := conn.(*os.File)
	switch {
	case conn == nil:
		return unexpected(protocol.Descriptor{})
	case number == protocol.DirectLink && p.direct == nil:
		return p.serveDirect(conn)
	case number == protocol.Stdin && !p.hasStdin:
		p.hasStdin = true
		go p.feed(conn)
	case number == protocol.Channel && p.program.Channel != nil && !p.hasOwnChannel:
		p.hasOwnChannel = true
		go p.program.Channel(conn)
	case number == protocol.Stdout && isPipe && p.program.Pipeline != nil:
		to := p.program.Pipeline
		p.program.Pipeline = nil
		p.bulk.Go(func() {
			defer pipe.Close()
			splice.Move(to, pipe)
			_, _ = io.Copy(output{Process: p}, pipe)
		})
	default:
		_ = conn.Close()
		return unexpected(protocol.Descriptor{})
	}
	return nil
}

// feed copies Stdin to the program, as fast as that takes it.
func (p *Process) feed(conn io.WriteCloser) {
	defer conn.Close()
	from, fromFile := p.program.Stdin.(*os.File)
	if to, toFile := conn.(*os.File); fromFile && toFile && splice.Move(to, from) || p.program.Stdin == nil {
		return
	}
	for piece := make([]byte, 64<<10); ; {
		n, err := p.program.Stdin.Read(piece)
		if err != nil && !errors.Is(err, io.EOF) {
			p.inputErr.Store(&err)
		}
		if _, unread := conn.Write(piece[:n]); err != nil || unread != nil {
			return
		}
	}
}

func (p *Process) addFigure(part protocol.Figure) error {
	if part.Number > p.figure {
		p.figure, p.figureBytes = part.Number, 0
	}
	p.figureBytes += len(part.Data)
	if part.Number != p.figure || p.figure >= protocol.MaxFigures || p.figureBytes > protocol.MaxFigureBytes+1 {
		return fmt.Errorf("%w: too many figures, or too large", protocol.ErrCorrupt)
	}
	if p.program.Figure != nil {
		p.program.Figure(p.figure, part.Data)
	}
	return nil
}

func (p *Process) addCollected(part protocol.Collected) error {
	testRun, name := p.program.TestRun, part.Name
	isNew := testRun != nil && testRun.CollectNew && fs.ValidPath(name) && len(name) <= 4096
	p.collectedBytes += len(part.Data)
	if testRun == nil || !isNew && !slices.Contains(testRun.Collect, name) ||
		p.collectedBytes > protocol.MaxCollected || len(p.exit.Collected) > protocol.MaxCollectedFiles {
		return fmt.Errorf("%w: files that were not asked for", protocol.ErrCorrupt)
	}
	if p.exit.Collected == nil {
		p.exit.Collected = map[string][]byte{}
	}
	p.exit.Collected[name] = append(p.exit.Collected[name], part.Data...)
	return nil
}

func unexpected(body any) error { return fmt.Errorf("%w: an unexpected %T", protocol.ErrCorrupt, body) }
