// Package batch runs a stream of calls in parallel, and answers them in their order.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
)

// Options says how to run a batch.
type Options struct {
	// Jobs is how many lines run at a time.
	Jobs int
	// Unordered writes each answer as soon as it is ready.
	Unordered bool
	Shard     Shard
	// Skipped is told, from any goroutine, of each line that an earlier batch has answered.
	Skipped func()
	// Report is told of each answer, one at a time, as soon as it is ready.
	Report func(Outcome)
}

// maxSameErrors is how many lines may fail for the same cause of ours, with no other answer, before the batch stops.
const maxSameErrors = 20

// A numbered answer is that of the nth line to be run.
type numbered struct {
	number int
	answer
	// text is the answer as a line of the output.
	text []byte
}

// Run answers each of the calls on out. When ctx ends it stops the lines that are running, and still writes every
// answer that is finished.
func Run(ctx context.Context, session *plugin.Session, calls Calls, out *Output, options Options) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The reader is not waited for, since it may wait on a terminal for ever.
	lines := make(chan pending)
	var readErr error
	go func() {
		defer close(lines)
		readErr = calls.send(ctx, out.earlier, options, lines)
	}()

	answers := make(chan numbered)
	from := plugin.Caller{NoJobs: true, Admit: limitPrograms(options.Jobs)}
	var workers sync.WaitGroup
	for range options.Jobs {
		workers.Go(func() { work(ctx, session, from, lines, answers) })
	}
	go func() {
		workers.Wait()
		close(answers)
	}()

	// Errors alone must not replace an earlier batch's answers, so they wait for the first result.
	output := &reorderBuffer{out: out.file, paused: out.hasOld}
	// hopeless lasts while every answer says that the same thing is unavailable.
	hopeless, cause, arrived := out.earlier == nil || !out.earlier.hasResults, "", 0
	for next := range answers {
		if hopeless = hopeless && next.Error != nil && next.Error.Code == plugin.Unavailable; hopeless {
			cause = cmp.Or(cause, next.Error.cause)
			hopeless = next.Error.cause == cause
		}
		if hopeless && arrived+1 == maxSameErrors {
			stop(fmt.Errorf("stopped, since the first %d lines all met the same error: %s", maxSameErrors, cause))
		}
		if options.Unordered {
			next.number = arrived
		}
		arrived++
		var err error
		if out.hasOld && next.Error == nil {
			err, out.hasOld, output.paused = out.file.Truncate(0), false, false
		}
		if err = cmp.Or(err, output.put(next.number, next.text)); err != nil {
			stop(fmt.Errorf("cannot write a result: %w", err))
		} else {
			out.earlier.supersede(next.ID)
		}
		options.Report(next.outcome())
	}
	if err := output.close(); err != nil {
		stop(fmt.Errorf("cannot write a result: %w", err))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if readErr == nil {
		out.earlier.dropStale()
	}
	return readErr
}

// limitPrograms admits so many programs at a time, however many cases a line has.
func limitPrograms(programs int) func(context.Context, plugin.Admission) (func(), error) {
	places := semaphore.NewWeighted(int64(programs))
	return func(ctx context.Context, _ plugin.Admission) (func(), error) {
		return func() { places.Release(1) }, places.Acquire(ctx, 1)
	}
}

func work(
	ctx context.Context, session *plugin.Session, from plugin.Caller, lines <-chan pending, answers chan<- numbered,
) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case next, more := <-lines:
			if !more {
				return
			}
			// A line that was cut short gets no answer, so that --resume runs it.
			if a := answerLine(ctx, session, from, next.decode()); ctx.Err() == nil || a.finished() {
				answers <- numbered{next.order, a, append(plainjson.Must(a), '\n')}
			}
		}
	}
}

func answerLine(ctx context.Context, session *plugin.Session, from plugin.Caller, l line) answer {
	a, err := answer{ID: l.ID, Task: l.Task, Digest: l.digest}, l.err
	var result *plugin.Result
	if err == nil {
		result, err = session.Do(ctx, from, l.call)
	}
	if refused, ok := errors.AsType[*plugin.Error](err); ok {
		if refused.Code == plugin.NotFound { // The line names no tool that is offered.
			refused.Code = plugin.Invalid
		}
		a.Error = &failure{refused.Code, l.place + refused.Error(), refused.Error()}
	} else {
		a.Result, a.value = result.JSON, result.Value
	}
	return a
}
