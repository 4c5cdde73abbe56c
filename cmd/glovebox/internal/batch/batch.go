// Package batch runs a stream of calls in parallel, and answers them in their order.
package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
)

// Options says how to run a batch.
type Options struct {
	// Jobs is how many lines run at a time.
	Jobs int
	// Unordered writes each answer as soon as it is ready.
	Unordered bool
	// Answered, if set, holds the lines to skip.
	Answered *Answered
	// Report is told of each answer, one at a time, as soon as it is ready.
	Report func(Outcome)
}

// A numbered answer is that of the nth line to be run.
type numbered struct {
	number int
	answer
}

// Run answers each line of in on out. When ctx ends it stops the lines that are running, and still writes every answer
// that is finished.
func Run(ctx context.Context, session *plugin.Session, in io.Reader, out io.Writer, options Options) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The reader is not waited for, since it may wait on a terminal for ever.
	lines := make(chan line)
	var readErr error
	go func() {
		defer close(lines)
		readErr = readLines(ctx, in, options.Answered, lines)
	}()

	answers := make(chan numbered)
	var workers sync.WaitGroup
	for range options.Jobs {
		workers.Go(func() { work(ctx, session, lines, answers) })
	}
	go func() {
		workers.Wait()
		close(answers)
	}()

	output := &sequence{out: out}
	for next := range answers {
		if options.Unordered {
			next.number = output.next
		}
		if err := output.put(next.number, append(plainjson.Must(next.answer), '\n')); err != nil {
			stop(fmt.Errorf("cannot write a result: %w", err))
		}
		options.Report(next.outcome())
	}
	if err := output.close(); err != nil {
		stop(fmt.Errorf("cannot write a result: %w", err))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return readErr
}

func work(ctx context.Context, session *plugin.Session, lines <-chan line, answers chan<- numbered) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case next, more := <-lines:
			if !more {
				return
			}
			// A line that was cut short gets no answer, so that --resume runs it.
			if a := serve(ctx, session, next); ctx.Err() == nil || a.finished() {
				answers <- numbered{next.order, a}
			}
		}
	}
}

func serve(ctx context.Context, session *plugin.Session, l line) answer {
	err := l.err
	var result *plugin.Result
	if err == nil {
		result, err = session.Call(ctx, plugin.Call{Tool: l.Tool, Arguments: l.Arguments, NoJobs: true})
	}
	if refused, ok := errors.AsType[*plugin.Error](err); ok {
		if refused.Code == "not_found" { // The line names no tool that is offered.
			refused.Code = "invalid"
		}
		return answer{ID: l.ID, Error: &failure{refused.Code, fmt.Sprintf("line %d: %v", l.number, refused)}}
	}
	return answer{ID: l.ID, Result: result.JSON, value: result.Value}
}
