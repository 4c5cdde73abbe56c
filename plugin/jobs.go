package plugin

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/jobs"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const (
	defaultJobWait = 30 * time.Second
	maxJobWait     = 10 * time.Minute
	maxPattern     = 1000
)

var jobListTool = tool{
	name: "job_list",
	describe: func(describer) Tool {
		return Tool{Description: "List background jobs and their status.", ReadOnly: true, Idempotent: true}
	},
	results: []any{result.JobList{}},
	handle:  handlerFor((*invocation).listJobs),
}

var jobOutputTool = tool{
	name: "job_output",
	describe: func(describer) Tool {
		const text = "Read a background job's output since the last read, and how it ended once it has. " +
			"Do not poll: use wait for its end, or until for a line such as a server's first."
		return Tool{Description: text, ReadOnly: true}
	},
	results: []any{result.JobOutput{}},
	handle:  handlerFor((*invocation).readJob),
}

// JobOutputArgs are the arguments of job_output.
type JobOutputArgs struct {
	JobID string `json:"job_id" required:"true"`
	Wait  bool   `json:"wait" help:"Wait until the job ends or timeout_ms passes."`
	Until string `json:"until" help:"Wait as with wait, but only until output matches this regular expression."`

	Timeout   time.Duration `json:"timeout_ms" help:"How long to wait. Default 30000; the job keeps running."`
	FromStart bool          `json:"from_start" help:"Include what was read before."`
}

var jobKillTool = tool{
	name: "job_kill",
	describe: func(describer) Tool {
		return Tool{Description: "Stop a background job and everything it started.", Idempotent: true}
	},
	results: []any{result.Job{}},
	handle:  handlerFor((*invocation).killJob),
}

// JobKillArgs are the arguments of job_kill.
type JobKillArgs struct {
	JobID  string `json:"job_id" required:"true"`
	Signal string `json:"signal" enum:"SIGINT,SIGTERM" help:"Send this first, and kill after 5 s."`
}

func (c *invocation) listJobs(context.Context, struct{}) (*Result, error) {
	if err := cmp.Or(c.record.Start(), c.argumentError()); err != nil {
		return nil, err
	}
	list := &result.JobList{Jobs: []result.Job{}}
	for _, job := range c.session.jobs.Owned(c.owner()) {
		list.Jobs = append(list.Jobs, job.Summary())
	}
	c.record.End(audit.Outcome{Status: "ok"})
	return newResult(list, list.Text()), nil
}

func (c *invocation) readJob(ctx context.Context, args JobOutputArgs) (*Result, error) {
	if c.Scope != nil {
		c.record.Discard() // A host application polls several times a second.
	}
	how := jobs.Reading{Until: readUntil(args.Until, c.faults), FromStart: args.FromStart, NameSpills: c.Scope != nil}
	if args.Wait || how.Until != nil {
		how.Wait = min(cmp.Or(args.Timeout, defaultJobWait), maxJobWait)
	}
	job, err := c.findJob(args.JobID)
	if err != nil {
		return nil, err
	}
	read, err := job.Read(ctx, how)
	if err != nil {
		return nil, err
	}
	c.record.End(audit.Outcome{Status: "ok"})
	text, markers := read.Render(job.Terms())
	answer := newResult(read, text, markers...)
	if read.Ending != nil {
		answer.Figures = read.FigurePaths()
	}
	return answer, nil
}

// readUntil returns a regular expression in which ^ and $ match at each line, or nil if there is none.
func readUntil(text string, faults *arguments.Faults) *regexp.Regexp {
	if len(text) > maxPattern {
		faults.Add("until %w of %d bytes", arguments.ErrTooMany, maxPattern)
		return nil
	}
	if text == "" {
		return nil
	}
	pattern, err := regexp.Compile(text)
	if err == nil { // An error should quote the caller's text, and not our flag.
		pattern, err = regexp.Compile("(?m)" + text)
	}
	if err != nil {
		faults.Add("until is not a regular expression in RE2's syntax, which has no look-around: %q", err)
	}
	return pattern
}

func (c *invocation) killJob(ctx context.Context, args JobKillArgs) (*Result, error) {
	signal := 0
	switch name := strings.ToUpper(args.Signal); strings.TrimPrefix(name, "SIG") {
	case "", "KILL":
	case "INT", "TERM":
		signal = signals.Number(name)
	default:
		c.faults.Add("signal must be SIGINT or SIGTERM; leave it out to kill at once")
	}
	job, err := c.findJob(args.JobID)
	if err != nil {
		return nil, err
	}
	if err := job.Stop(ctx, signal); err != nil {
		return nil, err
	}
	c.record.End(audit.Outcome{Status: "ok"})
	summary := job.Summary()
	return newResult(&summary, summary.Text()), nil
}

// findJob checks job_id, which is the last of a job tool's arguments to be checked.
func (c *invocation) findJob(id string) (*jobs.Job, error) {
	if id == "" {
		c.faults.Add("job_id is missing; job_list shows the ids")
	}
	if err := cmp.Or(c.record.Start(), c.argumentError()); err != nil {
		return nil, err
	}
	return c.session.jobs.Find(c.owner(), id)
}

// HasJob reports whether a caller with no [Scope] could read the job.
func (s *Session) HasJob(id string) bool {
	_, err := s.jobs.Find("", id)
	return err == nil
}
