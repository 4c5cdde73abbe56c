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
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

const (
	defaultJobWait = 30 * time.Second
	maxJobWait     = 10 * time.Minute
	maxPattern     = 1000
)

var jobListTool = tool{
	name: "job_list",
	describe: func(setting) Tool {
		return Tool{Description: "List background jobs and their status.", ReadOnly: true, Idempotent: true}
	},
	schemas: func() (input, output schema.Schema) {
		return schema.Object(schema.Properties{}), schema.Of(result.JobList{})
	},
	handle: audited((*invocation).listJobs),
}

var jobOutputTool = tool{
	name: "job_output",
	describe: func(setting) Tool {
		const text = "Read a background job's output since the last read, and how it ended once it has. " +
			"Do not poll: use wait for its end, or until for a line such as a server's first."
		return Tool{Description: text, ReadOnly: true}
	},
	schemas: func() (input, output schema.Schema) {
		return schema.Object(schema.Properties{
			"job_id":     schema.String(""),
			"wait":       schema.Boolean("Wait until the job ends or timeout_ms passes."),
			"until":      schema.String("Wait as with wait, but only until output matches this regular expression."),
			"timeout_ms": schema.Number("How long to wait. Default 30000; the job keeps running."),
			"from_start": schema.Boolean("Include what was read before."),
		}, "job_id"), schema.Of(result.JobOutput{})
	},
	handle: func(c *invocation, ctx context.Context) (*Result, error) {
		if c.Scope != nil {
			c.record.Discard() // A host application polls several times a second.
		}
		return audited((*invocation).readJob)(c, ctx)
	},
}

var jobKillTool = tool{
	name: "job_kill",
	describe: func(setting) Tool {
		return Tool{Description: "Stop a background job and everything it started.", Idempotent: true}
	},
	schemas: func() (input, output schema.Schema) {
		return schema.Object(schema.Properties{
			"job_id": schema.String(""),
			"signal": schema.Enum("Send this first, and kill after 5 s.", "SIGINT", "SIGTERM"),
		}, "job_id"), schema.Of(result.Job{})
	},
	handle: audited((*invocation).killJob),
}

// audited writes the audit lines around a handler that has nothing to add to them.
func audited(handle handler) handler {
	return func(c *invocation, ctx context.Context) (*Result, error) {
		if err := c.record.Start(); err != nil {
			return nil, err
		}
		answer, err := handle(c, ctx)
		if err == nil {
			c.record.End(audit.Outcome{Status: "ok"})
		}
		return answer, err
	}
}

func (c *invocation) listJobs(context.Context) (*Result, error) {
	if err := checked(arguments.Parse(c.Arguments)); err != nil {
		return nil, err
	}
	list := &result.JobList{Jobs: []result.Job{}}
	for _, job := range c.session.jobs.Owned(c.owner()) {
		list.Jobs = append(list.Jobs, job.Summary())
	}
	return newResult(list, list.Text()), nil
}

func (c *invocation) readJob(ctx context.Context) (*Result, error) {
	args := arguments.Parse(c.Arguments)
	how := jobs.Reading{
		Until: readPattern(args, "until"), FromStart: args.Bool("from_start"), NameSpills: c.Scope != nil,
	}
	patience := min(cmp.Or(args.Milliseconds("timeout_ms"), defaultJobWait), maxJobWait)
	if args.Bool("wait") || how.Until != nil {
		how.Wait = patience
	}
	job, err := c.findJob(args)
	if err != nil {
		return nil, err
	}
	read, err := job.Read(ctx, how)
	if err != nil {
		return nil, err
	}
	text, markers := read.Render(job.Terms())
	answer := newResult(read, text, markers...)
	if read.Ending != nil {
		answer.Figures = read.FigurePaths()
	}
	return answer, nil
}

// readPattern returns a regular expression in which ^ and $ match at each line, or nil if there is none.
func readPattern(args *arguments.Object, name string) *regexp.Regexp {
	text := args.String(name)
	if len(text) > maxPattern {
		args.Add("%s %w of %d bytes", name, arguments.ErrTooMany, maxPattern)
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
		args.Add("%s is not a regular expression in RE2's syntax, which has no look-around: %q", name, err)
	}
	return pattern
}

func (c *invocation) killJob(ctx context.Context) (*Result, error) {
	args := arguments.Parse(c.Arguments)
	signal := 0
	switch name := strings.ToUpper(args.String("signal")); strings.TrimPrefix(name, "SIG") {
	case "", "KILL":
	case "INT", "TERM":
		signal = signals.Number(name)
	default:
		args.Add("signal must be SIGINT or SIGTERM; leave it out to kill at once")
	}
	job, err := c.findJob(args)
	if err != nil {
		return nil, err
	}
	if err := job.Stop(ctx, signal); err != nil {
		return nil, err
	}
	summary := job.Summary()
	return newResult(&summary, summary.Text()), nil
}

// findJob reads job_id, which is the last of a job tool's arguments to be read.
func (c *invocation) findJob(args *arguments.Object) (*jobs.Job, error) {
	id := args.String("job_id")
	if id == "" {
		args.Add("job_id is missing; job_list shows the ids")
	}
	if err := checked(args); err != nil {
		return nil, err
	}
	return c.session.jobs.Find(c.owner(), id)
}
