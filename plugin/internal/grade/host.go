// Package grade judges a submission: it compiles it, runs it on each case, and weighs what came of that.
//
// Whatever decides a verdict is out of the submission's reach. Expected output stays on the host, and a test, a checker
// or an interactor runs in a second sandbox, the judge's. The shim's gb_judge.py is the judge of tests.
package grade

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// A Host runs programs, each in a fresh sandbox with no workspace and no network.
type Host interface {
	// Admit waits until the session may run another program.
	// A submission and its judge count as one, or each could wait for the other.
	Admit(context.Context) (leave func(), err error)
	// Prepare gets a sandbox ready. run must be called, and frees it. An error of either is never a verdict.
	Prepare(context.Context, Program) (run func(context.Context) (Ended, error), err error)
	// Open opens a file of the workspace.
	Open(name string) (*os.File, error)
	NewCapture() outputs.Capture
}

// Settings are the operator's part in grading.
type Settings struct {
	// Memory is the most that a program may have, and Timeout its time if the call names none.
	Memory  int64
	Timeout time.Duration
	Builds  *Builds
}

// A Program is one run.
type Program struct {
	// Argv is a command. Without it Source is Python, which runs as File if that is set, with Args.
	Argv   []string
	Source []byte
	File   string
	Args   []string
	protocol.TestRun
	// Unbuffered is for Python that must be heard at once.
	Unbuffered bool

	Timeout time.Duration
	// Memory is zero for the operator's limit.
	Memory, MaxOutput int64

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Channel, if set, is given the other end of the program's descriptor 3.
	Channel func(io.ReadWriteCloser)
	// Asleep, if set, is told when the program stops using the processor, and when it starts again.
	Asleep func(bool)
}

// Ended is how a Program ended.
type Ended struct {
	result.Ending
	// OverTime says that it used more than its CPU.
	OverTime bool
	// NotFound is its command, if there is no such.
	NotFound  string
	Collected map[string][]byte
}

func (e Ended) exitedWith(code int) bool { return e.ExitCode != nil && *e.ExitCode == code }

// limit returns the verdict for the limit that the program met, if it met one.
func (e Ended) limit() string {
	switch {
	case e.Limit == result.OutputLimit:
		return result.OutputLimitHit
	case e.Limit == result.MemoryLimit:
		return result.MemoryLimitHit
	case e.TimedOut || e.OverTime:
		return result.TimeLimitHit
	}
	return ""
}

func runAlone(ctx context.Context, host Host, p Program) (Ended, error) {
	run, err := host.Prepare(ctx, p)
	if err != nil {
		return Ended{}, err
	}
	end, err := run(ctx)
	return end, cmp.Or(err, ctx.Err())
}

// A side is one of two programs that run together.
type side struct {
	Program
	// after is called when it has ended, and says whether the other is to be stopped.
	after func(Ended) (stopOther bool)
	end   Ended
	// first says that it ended before the other.
	first bool
}

// runPair starts both at once, so that neither's time runs while the other's sandbox starts.
func runPair(ctx context.Context, host Host, submission, judge *side) error {
	sides := [2]*side{submission, judge}
	var runs [2]func(context.Context) (Ended, error)
	var preparing, running errgroup.Group
	for i, s := range sides {
		preparing.Go(func() (err error) {
			runs[i], err = host.Prepare(ctx, s.Program)
			return err
		})
	}
	err := preparing.Wait()
	together, stop := context.WithCancel(ctx)
	defer stop()
	if err != nil {
		stop() // A sandbox is freed by running in it.
	}
	var ended atomic.Int32
	for i, s := range sides {
		running.Go(func() (err error) {
			if runs[i] != nil {
				s.end, err = runs[i](together)
			}
			if s.first = ended.Add(1) == 1; s.after(s.end) || err != nil {
				stop()
			}
			return err
		})
	}
	runErr := running.Wait()
	return cmp.Or(err, ctx.Err(), runErr)
}

// ignoreErrors is a writer that outlives its reader, since a judge stops reading once it has its verdict.
type ignoreErrors struct{ io.Writer }

func (w ignoreErrors) Write(p []byte) (int, error) {
	_, _ = w.Writer.Write(p)
	return len(p), nil
}
