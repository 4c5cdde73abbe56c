package plugin

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// Undone is the result of undo.
type Undone = result.Undone

var undoTool = tool{
	name: "undo",
	describe: func(describer) Tool {
		return Tool{Description: "Take back a bad edit or deletion: put back the files that a run changed, git's " +
			"included. It knows only runs of this server's tools. If a file has changed since, nothing is touched. " +
			"Each call with no id goes one run further back; an undo's own id redoes."}
	},
	results: []any{result.Undone{}},
	handle:  handlerFor((*invocation).undo),
}

// UndoArgs are the arguments of undo.
type UndoArgs struct {
	RunID string   `json:"run_id" help:"From the run's result. Default: your last change that is still in force."`
	To    string   `json:"to" help:"Take back this run and everything since."`
	Paths []string `json:"paths" max:"1000" help:"Only these files or folders."`
}

// Undo puts back what a run changed.
func (s *Session) Undo(ctx context.Context, from Caller, args UndoArgs) (*Answer[*Undone], error) {
	return do[*Undone](ctx, s, from, "undo", &args)
}

func (c *invocation) undo(ctx context.Context, args UndoArgs) (*Result, error) {
	s, id, to := c.session, strings.TrimSpace(args.RunID), strings.TrimSpace(args.To)
	if id != "" && to != "" {
		c.faults.Add("give either run_id or to, not both")
	}
	if err := c.argumentError(); err != nil {
		return nil, err
	}
	view, err := c.undoView()
	if err != nil {
		return nil, err
	}
	request := journal.Undo{Header: c.header(newRunID(), ""), Run: id + to, Onward: to != ""}
	request.Check = view.CheckRestore
	for _, path := range args.Paths {
		if path == "" {
			return nil, refusal.Invalid.Errorf("paths has an empty path; leave paths out to undo the whole run")
		}
		if path, err = view.JournalName(path); err != nil {
			return nil, err
		}
		request.Paths = append(request.Paths, path)
	}
	c.record.Update(func(line *audit.Line) { line.RunID, line.Mode = request.ID, view.Mode })
	if err := c.record.Start(); err != nil {
		return nil, err
	}

	unlock, err := view.LockChanges()
	if err != nil {
		return nil, journalError(err)
	}
	defer unlock()
	run, err := s.changes.Journal(view).Undo(ctx, request, view.Files())
	if err != nil {
		return nil, journalError(err)
	}
	undone := &result.Undone{RunID: run.ID, Undid: run.Undoes, Onward: to != ""}
	undone.Effects, undone.Notes = changes.Describe(run.ID, journal.Runs{run.Run})
	undone.Notes = append(undone.Notes, run.Notes...)
	if len(run.Entries) == 0 {
		undone.Notes = append(undone.Notes, "undo: nothing needed changing")
	} else if !run.ChangedAnything() {
		undone.Notes = append(undone.Notes, "undo: only times and caches needed changing")
	}
	c.record.End(audit.Outcome{Status: "ok", Changes: undone.Counts})
	text, markers := undone.Render()
	return newResult(undone, text, markers...), nil
}

// undoView returns the View in which an undo writes, unless it may not write at all.
func (c *invocation) undoView() (workspace.View, error) {
	mode, _, err := c.session.mode(c.Scope)
	switch {
	case err != nil:
		return workspace.View{}, err
	case mode == policy.ReadOnly:
		return workspace.View{}, refusal.Denied.Errorf("nothing was undone: an undo writes, which needs the mode "+
			"workspace-write\n%s", result.Terms{Mode: mode}.DenialMarkers(true, "")[0])
	}
	return c.session.view(c.Scope, mode)
}

// header says in the journal whose run this is. A person at a console speaks for the whole workspace.
func (c *invocation) header(runID, label string) journal.Header {
	header := journal.Header{ID: runID, Tool: c.Tool, Label: label, Caller: c.owner()}
	if header.Caller == "" && c.Console == nil {
		header.Caller = c.session.caller()
	}
	return header
}

// caller keeps sessions that share a journal from taking back each other's runs by default. A tenant has its own.
func (s *Session) caller() string {
	if s.config.Tenant != "" {
		return ""
	}
	return s.id
}

// journalError gives an error of the journal its code.
func journalError(err error) error {
	_, conflict := errors.AsType[*journal.Conflict](err)
	_, denied := errors.AsType[*policy.Denial](err)
	switch {
	case conflict:
		return refusal.Conflict.Wrap(err)
	case denied:
		return refusal.Denied.Errorf("nothing was undone: %w", err)
	case errors.Is(err, journal.ErrNoRun):
		return refusal.NotFound.Wrap(err)
	case errors.Is(err, journal.ErrRefused) || errors.Is(err, journal.ErrAmbiguous):
		return refusal.Invalid.Wrap(err)
	case errors.Is(err, fs.ErrPermission):
		return refusal.Denied.Wrap(inert.Error(err))
	}
	return inert.Error(err)
}
