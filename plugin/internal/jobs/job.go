package jobs

import (
	"context"
	"regexp"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// signalGrace is how long a job has to end after a signal, before it is killed.
const signalGrace = 5 * time.Second

// A Job is one background program.
type Job struct {
	owner string
	// number is zero unless the registry counts in a folder.
	number  int
	signals chan int

	// These are set when it starts. Until then it is only reserved.
	id, label string
	terms     result.Terms
	output    outputs.Capture
	kill      context.CancelFunc

	// done is closed once end and err are set.
	done   chan struct{}
	end    result.Ending
	err    error
	expiry *time.Timer
}

func (j *Job) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *Job) status() string {
	switch {
	case !j.finished():
		return result.Running
	case j.err != nil:
		return result.Failed
	case j.end.Signal != nil:
		return result.Killed
	}
	return result.Completed
}

// Summary describes the job as it is now.
func (j *Job) Summary() result.Job {
	return result.Job{JobID: j.id, Label: j.label, Status: j.status()}
}

// Terms returns what the job runs under.
func (j *Job) Terms() result.Terms { return j.terms }

// Stop sends the job a signal and kills it if it goes on, or for signal 0 kills it at once. It waits for the end.
func (j *Job) Stop(ctx context.Context, signal int) error {
	if signal == 0 {
		j.kill()
	} else {
		select {
		case j.signals <- signal:
		default: // An earlier signal is still on its way.
		}
		time.AfterFunc(signalGrace, j.kill)
	}
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Reading says how to read a job's output.
type Reading struct {
	// Wait is the longest to wait for the job's end, or for output that matches Until if that is set.
	Wait  time.Duration
	Until *regexp.Regexp
	// FromStart reads what has been read before too.
	FromStart bool
	// NameSpills names the spill file of any long stream, for a reader that may later drop some of what it took.
	NameSpills bool
}

// Read takes the output since the last read. If ctx ends first, the output stays unread.
func (j *Job) Read(ctx context.Context, how Reading) (*result.JobOutput, error) {
	if how.FromStart {
		j.output.Rewind()
	}
	waiting, stop := context.WithTimeout(ctx, how.Wait)
	defer stop()
	read := &result.JobOutput{JobID: j.id}
	if how.Until != nil {
		read.Matched = new(j.output.Search(waiting, how.Until, j.done))
	} else {
		select {
		case <-j.done:
		case <-waiting.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	read.Status = j.status()
	read.Stdout, read.Stderr = j.output.Take(result.OutputBudget, read.Status != result.Running)
	if how.NameSpills {
		read.Stdout.SpillPath = j.output.Stdout.SpillPathIfLong()
		read.Stderr.SpillPath = j.output.Stderr.SpillPathIfLong()
	}
	switch read.Status {
	case result.Failed:
		read.Error = j.err.Error()
	case result.Completed, result.Killed:
		read.Ending = new(j.end)
	}
	return read, nil
}
