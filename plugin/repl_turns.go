package plugin

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/interpreters"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// prepareNext is prepare for a later cell, whose sandbox is there already.
func (c *invocation) prepareNext(ctx context.Context, it *interpreters.Interpreter, req request) (prepared, error) {
	view := it.Box.View
	c.record.Update(func(line *audit.Line) { line.Mode = view.Mode })
	needs, err := c.session.environments.Needs(view, req.program.Source, req.packages)
	if err != nil {
		return prepared{}, err
	}
	return c.prepareIn(ctx, it.Box, plan{request: req, view: view, needs: needs})
}

// captureFor returns where the output of an interpreter's next cell goes, after any that has come since the last.
func (c *invocation) captureFor(it *interpreters.Interpreter) outputs.Capture {
	if it.Pending.Output.Stdout == nil {
		it.Pending.Output = c.session.outputs.NewCapture(it.Box.View.Owner)
	}
	return it.Pending.Output
}

// idle follows an interpreter between two calls, as a run of its own: a thread or a child is held to the same limits,
// journal and audit as a job. c is the call that started the interpreter.
func (c *invocation) idle(ctx context.Context, it *interpreters.Interpreter) {
	s, box, runID := c.session, it.Box, newRunID()
	from := c.Origin
	from.ID = "" // Idle time is not part of the request that started the interpreter.
	record := s.audit.NewRecord(from, audit.Line{
		Tool: c.Tool, RunID: runID, Mode: box.View.Mode, Backend: box.Info().Name,
	})
	header := c.header(runID, "between calls")
	header.Idle = true
	var connected atomic.Bool
	_ = it.Use(func(lifetime context.Context) (result.Ending, sandbox.Exit, error) {
		capture := c.captureFor(it)
		exit, err := box.Exec(ctx, sandbox.Program{
			Program: client.Program{
				Start: protocol.Start{Turn: protocol.Pause}, Stdout: capture.Stdout, Stderr: capture.Stderr,
			},
			Timeout: interpreters.IdleTimeout, Lifetime: lifetime, Tracker: s.changes.Begin(box.View, header),
			Observe: func(decision gate.Decision) {
				connected.Store(true)
				record.AddDecision(decision)
			},
		})
		end := box.Explain(exit)
		if end.TimedOut {
			it.End(fmt.Errorf("it was idle for %.0f minutes", interpreters.IdleTimeout.Minutes()))
		}
		it.Pending.Denials = append(it.Pending.Denials, end.Denials...)
		if end.ChangesMarker != "" {
			it.Pending.Notes = append(it.Pending.Notes, "between calls, "+strings.Trim(end.ChangesMarker, "[]"))
		}
		// Idle time in which nothing happened is not worth two lines.
		if connected.Load() || end.ChangesMarker != "" || end.Sandbox.Denied {
			outcome := audit.OutcomeOf(end)
			outcome.Status = "between_calls"
			record.End(outcome)
		}
		return end, exit, err
	})
}

// endStaleInterpreters ends the interpreters that a host application's session started in another mode or workspace.
func (s *Session) endStaleInterpreters(scope *Scope) {
	if scope == nil || scope.Mode == "" {
		return
	}
	if mode, _, err := s.mode(scope); err == nil {
		s.interpreters.EndOutside(scope.Owner, mode, scope.Workspace)
	}
}

func (s *Scope) workspace() string {
	if s == nil {
		return ""
	}
	return s.Workspace
}
