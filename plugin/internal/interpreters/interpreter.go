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
	// IdleLife is how long an interpreter waits for its next call.
	IdleLife = 30 * time.Minute
	// pauseDelay spares calls that follow each other closely the cost of a pause between them.
	pauseDelay = 20 * time.Millisecond
)

// A Config is what an Interpreter is made of.
type Config struct {
	Box *sandbox.Sandbox
	// Workspace is the one that the caller named, as it was written.
	Workspace string
	// Release frees Box.
	Release func()
	// Pause carries what the interpreter does between two calls, until ctx ends. It takes a Turn.
	Pause func(ctx context.Context, it *Interpreter)
}

// An Interpreter is a sandbox that takes one turn after another. But for End and Ended, only the holder of its Seat, or
// its Pause, may use it.
type Interpreter struct {
	Config
	// End ends it, for a reason that follows "because". The first reason is kept.
	End context.CancelCauseFunc
	// Packages are all that its calls have asked for.
	Packages []string
	// Between is what the next call must tell of the pause before it.
	Between Between

	life   context.Context
	inTurn sync.Mutex
	freed  chan struct{}
	// wake ends the rest that is under way, and waits for that.
	wake func()
}

// Between is what threads and child processes did between two calls.
type Between struct {
	// Output has no streams until there has been a pause.
	Output  outputs.Capture
	Denials []result.Denial
	Notes   []string
}

// Ended returns why the interpreter has ended, or nil if it is alive.
func (it *Interpreter) Ended() error { return context.Cause(it.life) }

// Stop ends the interpreter, and waits until it has given its place back.
func (it *Interpreter) Stop(reason error) {
	it.End(reason)
	<-it.freed
}

// Turn keeps the sandbox from being freed while run uses it, and ends the interpreter if it did not survive. run is
// given the context whose end must kill it. A turn that comes too late does not run.
func (it *Interpreter) Turn(run func(life context.Context) (result.Ending, sandbox.Exit, error)) error {
	it.inTurn.Lock()
	defer it.inTurn.Unlock()
	if err := it.Ended(); err != nil {
		return err
	}
	end, exit, err := run(it.life)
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

// rest has the interpreter pause until it is woken.
func (it *Interpreter) rest() {
	it.wake()
	ctx, stop := context.WithCancel(it.life)
	done := make(chan struct{})
	it.wake = func() {
		stop()
		<-done
	}
	go func() {
		defer close(done)
		select {
		case <-ctx.Done():
		case <-time.After(pauseDelay):
			it.Pause(ctx, it)
		}
	}()
}

func (it *Interpreter) freeOnceEnded() {
	<-it.life.Done()
	it.inTurn.Lock()
	defer it.inTurn.Unlock()
	it.Release()
	if it.Between.Output.Stdout != nil {
		it.Between.Output.Close()
	}
	close(it.freed)
}
