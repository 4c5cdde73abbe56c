package plugin

import (
	"cmp"
	"context"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/jobs"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// maxOutput stops a foreground program that would print for its whole timeout.
const maxOutput = 1 << 30

// run is the path of python and exec; repl and grade join it at prepare. Each step makes a value from the last:
//
//	request ─> plan ─> prepared ─> sandbox.Exit ─> result.Ending ─> Result
func (c *invocation) run(ctx context.Context, req request) (*Result, error) {
	c.record.SetSource(req.text)
	plan, err := c.plan(req)
	if err != nil {
		return nil, err
	}
	if err := c.approve(ctx, plan); err != nil {
		return nil, err
	}
	if req.background {
		return c.runAsJob(ctx, plan)
	}
	return c.runInForeground(ctx, plan)
}

func (c *invocation) runInForeground(ctx context.Context, plan plan) (*Result, error) {
	ready, err := c.prepare(ctx, plan)
	if err != nil {
		return nil, err
	}
	capture := c.session.outputs.NewCapture(ready.box.View.Owner)
	defer capture.Close()
	program := &ready.program
	program.Stdout, program.Stderr = capture.Stdout, capture.Stderr
	if console := c.Console; console != nil && console.Stdout != nil {
		program.Stdout, program.Stderr = console.Stdout, cmp.Or(console.Stderr, program.Stderr)
		if plan.isCommand {
			program.MaxOutput = 0 // It is one stage of a pipeline, and we keep nothing of what passes.
		}
	}
	end, _, err := c.execute(ctx, ready)
	if err != nil {
		return nil, err
	}
	c.record.End(audit.OutcomeOf(end))
	run := newRun(end, ready, capture)
	return runResult(run, run, ready.terms), nil
}

func newRun(end result.Ending, ready prepared, capture outputs.Capture) *result.Run {
	run := &result.Run{Kind: "foreground", Ending: end, Saved: ready.saved}
	run.TimeoutMs = ready.terms.Timeout.Milliseconds()
	run.Stdout, run.Stderr = capture.Take(result.OutputBudget, true)
	if run.Stdout.SpillCut || run.Stderr.SpillCut {
		run.Notes = append(run.Notes, result.SpillCutNote)
	}
	return run
}

// runResult renders a value that is run, or holds it.
func runResult(value any, run *result.Run, terms result.Terms) *Result {
	text, markers := run.Render(terms)
	answer := newResult(value, text, markers...)
	answer.Figures = run.FigurePaths()
	return answer
}

func (c *invocation) runAsJob(ctx context.Context, plan plan) (*Result, error) {
	s := c.session
	job, err := s.jobs.Reserve(c.owner(), c.Tool)
	if err != nil {
		return nil, err
	}
	ready, err := c.prepare(ctx, plan)
	if err != nil {
		s.jobs.Forget(job)
		return nil, err
	}
	capture := s.outputs.NewCapture(ready.box.View.Owner)
	ready.program.Stdout, ready.program.Stderr = capture.Stdout, capture.Stderr
	ready.program.MaxOutput, ready.program.Live = 0, true
	id := s.jobs.Start(s.lifetime, job, jobs.Program{
		Source: plan.text, Terms: ready.terms, Output: capture,
		Run: func(ctx context.Context, signals <-chan int) (result.Ending, error) {
			ctx, release := c.untilStopped(ctx)
			defer release()
			ready.program.Signals = signals
			end, _, err := c.execute(ctx, ready)
			if err != nil {
				c.record.Fail(refusal.Unavailable)
			} else {
				c.record.End(audit.OutcomeOf(end))
			}
			return end, err
		},
	})
	started := &result.JobStarted{Kind: "background", JobID: id, RunID: c.runID, Saved: ready.saved}
	text, markers := started.Render()
	return newResult(started, text, markers...), nil
}

// execute runs a prepared program to its end, and releases its sandbox.
func (c *invocation) execute(ctx context.Context, ready prepared) (result.Ending, sandbox.Exit, error) {
	s, box, program := c.session, ready.box, ready.program
	figures := s.outputs.NewFigures(box.View.Owner)
	program.Figure, program.Observe, program.RunID = figures.Write, c.record.AddDecision, c.runID
	if c.Console != nil && c.Console.Started != nil {
		c.Console.Started()
	}
	exit, err := box.Exec(ctx, program)
	ready.release()
	pictures, figureNotes := figures.Finish()
	if err != nil {
		return result.Ending{}, exit, err
	}

	end := box.Explain(exit)
	end.RunID, end.Figures, end.Offer = c.runID, pictures, c.offerFor(ready, exit, end.Denials)
	end.Notes = slices.Concat(ready.notes, figureNotes, end.Notes)
	if reason := context.Cause(c.stopped); reason != nil && end.Aborted {
		end.Notes = append(end.Notes, reason.Error())
	}
	if hint := s.environments.Hint(box, ready.needs, exit.Module, c.Console != nil); hint != "" {
		end.Notes = append(end.Notes, s.listed.Adjust(hint))
	}
	if note := c.habitNote(box, exit, end); note != "" && program.Advise {
		end.Notes = append(end.Notes, note)
	}
	for i, note := range end.Notes {
		end.Notes[i] = inert.LineOf(note, result.MaxNote)
	}
	return end, exit, nil
}
