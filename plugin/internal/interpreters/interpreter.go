package interpreters

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

const (
	// IdleTimeout is how long an interpreter waits for its next call.
	IdleTimeout = 30 * time.Minute
	// idleDelay spares calls that follow each other closely the cost of idling between them.
	idleDelay = 20 * time.Millisecond
)

// A Config is what an Interpreter is made of.
type Config struct {
	Box *sandbox.Sandbox
	// Workspace is the one that the caller named, as it was written.
	Workspace string
	// Release frees Box.
	Release func()
	// Idle follows what the interpreter does between two calls, until ctx ends. It calls Use.
	Idle func(ctx context.Context, it *Interpreter)
}

// An Interpreter is a sandbox that runs one cell after another. Anyone may call End and Ended; the rest is for the
// holder of its Slot, and for Idle.
type Interpreter struct {
	Config
	// End ends it, for a reason that follows "because". The first reason is kept.
	End context.CancelCauseFunc
	// Packages are all that its calls have asked for.
	Packages []string
	// Pending is what the next call must report of the idle time before it.
	Pending Pending

	lifetime context.Context
	inUse    sync.Mutex
	freed    chan struct{}
	// stopIdling cancels Idle, and waits for it to return.
	stopIdling func()
}

// Pending is what threads and child processes did between two calls.
type Pending struct {
	// Output has no streams until the interpreter has been idle.
	Output  outputs.Capture
	Denials []result.Denial
	Notes   []string
}

// Ended returns why the interpreter has ended, or nil if it is alive.
func (it *Interpreter) Ended() error { return context.Cause(it.lifetime) }

// Stop ends the interpreter, and waits until it has given its place back.
func (it *Interpreter) Stop(reason error) {
	it.End(reason)
	<-it.freed
}

// Use keeps the sandbox from being freed while run uses it, and ends the interpreter if it did not survive. run is
// given the context whose end must kill it. If it has ended already, run is not called.
func (it *Interpreter) Use(run func(lifetime context.Context) (result.Ending, sandbox.Exit, error)) error {
	it.inUse.Lock()
	defer it.inUse.Unlock()
	if err := it.Ended(); err != nil {
		return err
	}
	end, exit, err := run(it.lifetime)
	if err != nil {
		it.End(errors.New("its sandbox failed"))
	} else if !exit.Alive {
		it.End(causeOfDeath(end))
	}
	return err
}

func causeOfDeath(end result.Ending) error {
	switch {
	case end.Limit != "":
		return fmt.Errorf("it passed the %s limit", end.Limit)
	case end.TimedOut || end.Aborted:
		return errors.New("it ignored an interrupt for 2 s, and was killed")
	case end.Signal != nil:
		return fmt.Errorf("it was killed by %s", *end.Signal)
	}
	return fmt.Errorf("it exited with %d", *end.ExitCode)
}

// idle runs Idle in the background, until stopIdling is called.
func (it *Interpreter) idle() {
	it.stopIdling()
	ctx, stop := context.WithCancel(it.lifetime)
	done := make(chan struct{})
	it.stopIdling = func() {
		stop()
		<-done
	}
	go func() {
		defer close(done)
		select {
		case <-ctx.Done():
		case <-time.After(idleDelay):
			it.Idle(ctx, it)
		}
	}()
}

func (it *Interpreter) freeOnceEnded() {
	<-it.lifetime.Done()
	it.inUse.Lock()
	defer it.inUse.Unlock()
	it.Release()
	if it.Pending.Output.Stdout != nil {
		it.Pending.Output.Close()
	}
	close(it.freed)
}
