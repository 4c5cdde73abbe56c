package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/policy"
)

// Why glovebox ended a program, when its caller did not.
var (
	errTimeout     = errors.New("timed out")
	errOutputLimit = errors.New("too much output")
	errReaderGone  = errors.New("the output's reader has gone")
	errOutputLost  = errors.New("the program's output could not be written, because the disk is full")
)

// A Program is what Exec runs.
type Program struct {
	// Program has the sandbox's paths. Exec fills in Workdir, CA, Cancel, the Watcher and the network. A write to
	// Stdout or Stderr that fails ends the program.
	client.Program
	// Signals carries the numbers of signals for the program's process group, and Resized its terminal's later sizes.
	Signals <-chan int
	Resized <-chan protocol.Size
	// Timeout and MaxOutput, in bytes of both streams, end the program. Zero means never.
	Timeout   time.Duration
	MaxOutput int64
	// RunID is how other runs that reach its ports know it.
	RunID string
	// Observe hears each of the gate's decisions.
	Observe func(gate.Decision)
	// Tracker, if set, follows the program's writes. Exec finishes it.
	Tracker *changes.Tracker
	// Lifetime is set for a Turn. Its end kills the interpreter, which Timeout and Exec's own context only interrupt.
	Lifetime context.Context
}

// NewProgram returns a Program that is not yet connected to anything.
func NewProgram(start protocol.Start) Program { return Program{Program: client.Program{Start: start}} }

// An Exit is the guest's report of a run, beside what the host saw for itself.
type Exit struct {
	client.Exit
	Duration time.Duration
	// Printed says that there was some output.
	Printed bool

	// cause is why the run's context ended, if it did.
	cause   error
	denied  []*policy.Denial
	refused *refusedHosts
	// dialFailure is why the last connection that was allowed could not be made.
	dialFailure *gate.Error

	diskFull    bool
	effects     result.Effects
	effectNotes []string
}

// Exec runs a program in the View's folder until it ends or ctx does. An error means that the sandbox failed.
func (s *Sandbox) Exec(ctx context.Context, program Program) (Exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if program.Timeout > 0 {
		defer time.AfterFunc(program.Timeout, func() { stop(errTimeout) }).Stop()
	}

	meter := &meter{limit: program.MaxOutput, stop: stop}
	request := program.Program
	request.Workdir, request.CA = s.GuestPath(s.View.Folder()), s.launcher.config.CA
	request.Stdout, request.Stderr = metered{program.Stdout, meter}, metered{program.Stderr, meter}
	if file, isFile := program.Stdout.(*os.File); isFile && program.MaxOutput == 0 {
		request.Pipeline = file
	}
	request.Cancel = func() protocol.Kill {
		cause := context.Cause(ctx)
		mayLive := program.Lifetime != nil && program.Lifetime.Err() == nil
		return protocol.Kill{
			Stack: errors.Is(cause, errTimeout),
			Interrupt: mayLive && !errors.Is(cause, errOutputLimit) && !errors.Is(cause, errDiskLimit) &&
				!errors.Is(cause, errExposed),
		}
	}
	s.connect(program, &request)
	refused := &refusedHosts{}
	defer s.decisions.listen(func(decision gate.Decision) {
		program.Observe(decision)
		refused.observe(decision)
	})()
	if lifetime := program.Lifetime; lifetime != nil {
		defer context.AfterFunc(lifetime, func() { stop(nil) })()
	}

	s.protect(stop)
	s.track(ctx, stop, program.Tracker, &request)

	began := time.Now()
	var reported client.Exit
	process, err := s.Start(ctx, request)
	if err == nil {
		s.register()
		go program.control(ctx, process)
		reported, err = process.Wait()
	}
	if !reported.Alive {
		s.unregister()
	}
	exit := Exit{Exit: reported, Duration: time.Since(began), cause: context.Cause(ctx), refused: refused}
	exit.dialFailure = s.dialFailure.Swap(nil)
	s.noteReached(&exit)
	exit.Printed = meter.written > 0
	denied, notes := s.reportProtection(exit)
	if program.Tracker != nil {
		exit.addChanges(program.Tracker)
	}
	exit.denied, exit.effectNotes = denied, append(notes, exit.effectNotes...)
	if err == nil && errors.Is(exit.cause, errOutputLost) {
		err = errOutputLost
	}
	if marker := exit.effects.ChangesMarker; err != nil && marker != "" {
		err = fmt.Errorf("%w\n%s", err, marker)
	}
	return exit, refusal.Unavailable.Wrap(err)
}

// control passes on signals and sizes until ctx ends.
func (p Program) control(ctx context.Context, process *client.Process) {
	for {
		select {
		case number, open := <-p.Signals:
			if !open {
				return
			}
			process.Signal(number)
		case size, open := <-p.Resized:
			if !open {
				return
			}
			process.Resize(size)
		case <-ctx.Done():
			return
		}
	}
}

// A meter counts the output of a run's two streams.
type meter struct {
	written, limit int64
	stop           context.CancelCauseFunc
}

func (m *meter) full() bool { return m.limit > 0 && m.written >= m.limit }

// A metered writer never fails. It ends the run instead, at the limit or when it cannot write.
type metered struct {
	to io.Writer
	*meter
}

func (m metered) Write(p []byte) (int, error) {
	if m.full() {
		return len(p), nil
	}
	if m.written += int64(len(p)); m.full() {
		m.stop(errOutputLimit)
	}
	if _, err := m.to.Write(p); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		m.stop(errOutputLost)
	} else if err != nil {
		m.stop(errReaderGone)
	}
	return len(p), nil
}
