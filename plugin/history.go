package plugin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/policy"
)

type (
	// A PastRun is a run that the journal has, or a step of one. Its fields are those of glovebox changes --json.
	PastRun = result.PastRun
	// Changes is the result of the changes tool.
	Changes = result.Changes
)

const (
	// RecentRuns is how many runs are listed unless more are asked for.
	RecentRuns = 20
	// Unlisted is what a run with no listed change has changed.
	Unlisted = result.Unlisted
)

var changesTool = tool{
	name: "changes",
	describe: func(describer) Tool {
		return Tool{ReadOnly: true, Idempotent: true, Description: "List the last runs that changed files, " +
			"with their ids. With run_id or since, show a diff."}
	},
	results: []any{result.Changes{}},
	handle:  handlerFor((*invocation).changes),
}

// ChangesArgs are the arguments of the changes tool.
type ChangesArgs struct {
	RunID string `json:"run_id" help:"Show what this run changed."`
	Since string `json:"since" help:"Show the net change from just before this run until now."`
}

func (c *invocation) changes(_ context.Context, args ChangesArgs) (*Result, error) {
	id, since := strings.TrimSpace(args.RunID), strings.TrimSpace(args.Since)
	if id != "" && since != "" {
		c.faults.Add("give either run_id or since, not both")
	}
	if err := c.argumentError(); err != nil {
		return nil, err
	}
	h, err := c.session.history(c.Scope)
	if err != nil {
		return nil, journalError(err)
	}
	h.caller = c.header("", "").Caller
	if err := c.record.Start(); err != nil {
		return nil, err
	}
	answer := &result.Changes{}
	if id == "" && since == "" {
		answer.Runs, err = h.Recent(RecentRuns, changes.MostNamed)
		if err != nil && len(answer.Runs) > 0 {
			answer.Notes, err = []string{journalError(err).Error()}, nil
		}
	} else {
		err = h.describeDiff(answer, cmp.Or(id, since), since != "")
	}
	if err != nil {
		return nil, journalError(err)
	}
	c.record.End(audit.Outcome{Status: "ok"})
	text, markers := answer.Render()
	return newResult(answer, text, markers...), nil
}

func (h *History) describeDiff(answer *result.Changes, prefix string, since bool) error {
	run, difference, err := h.find(prefix, since, changes.MostListed)
	if err != nil {
		return err
	}
	answer.RunID, answer.Changes, answer.ChangesOmitted = run.RunID, run.Changes, run.ChangesOmitted
	answer.Notes = run.Notes
	diff := &limitedWriter{room: result.OutputBudget}
	if err = difference().Write(diff, h.shown); errors.Is(err, io.ErrShortWrite) {
		answer.Truncated, err = true, nil
	}
	answer.Diff = strings.ToValidUTF8(diff.String(), "")
	return err
}

// A limitedWriter keeps as many whole lines as it has room for, and then fails.
type limitedWriter struct {
	bytes.Buffer
	room int
}

func (w *limitedWriter) WriteString(text string) (int, error) { return w.Write([]byte(text)) }

func (w *limitedWriter) Write(p []byte) (int, error) {
	if left := w.room - w.Len(); len(p) > left {
		n, _ := w.Buffer.Write(p[:bytes.LastIndexByte(p[:left], '\n')+1])
		return n, io.ErrShortWrite
	}
	return w.Buffer.Write(p)
}

// A History is the runs that have changed a workspace.
type History struct {
	journal *journal.History
	// caller, if set, is not shown what others ran.
	caller string
	shown  func(path string, data []byte) []byte
}

// History returns the session's workspace's history, as it is now.
func (s *Session) History() (*History, error) { return s.history(nil) }

func (s *Session) history(scope *Scope) (*History, error) {
	view, err := s.view(scope, policy.ReadOnly)
	if err != nil {
		return nil, err
	}
	h, err := s.changes.Journal(view).History(view.Files())
	return &History{journal: h, shown: view.Shown}, err
}

// Recent returns the last runs and steps that changed anything, the last first, each with at most some of its changes.
// The error is of the first that could not be read.
func (h *History) Recent(count, mostChanges int) (runs []PastRun, failed error) {
	runs = []PastRun{}
	for index := 0; index < h.journal.Len() && len(runs) < count; index++ {
		if run, err := h.journal.At(index); err != nil {
			failed = cmp.Or(failed, err)
		} else if run.ChangedAnything() {
			steps := journal.Runs{run}
			runs = append(runs, h.describe(run.ID, steps, changes.Tally(steps.Changes(), mostChanges)))
		}
	}
	return runs, failed
}

// Find returns the run or step whose id starts with prefix. With since, its changes are the net of all from just before
// it until now. writeDiff writes them as a unified diff, which is for a person and so masks no secret.
func (h *History) Find(prefix string, since bool) (run PastRun, writeDiff func(io.Writer) error, err error) {
	run, difference, err := h.find(prefix, since, changes.All)
	return run, func(w io.Writer) error {
		return difference().Write(w, func(_ string, data []byte) []byte { return data })
	}, err
}

func (h *History) find(prefix string, since bool, mostChanges int) (PastRun, func() journal.Difference, error) {
	id, runs, err := h.journal.Find(prefix, false)
	if err != nil {
		return PastRun{}, nil, err
	}
	if !since {
		difference := func() journal.Difference { return h.journal.Difference(runs) }
		return h.describe(id, runs, changes.Tally(runs.Changes(), mostChanges)), difference, nil
	}
	_, all, err := h.journal.Find(id, true)
	if err != nil {
		return PastRun{}, nil, err
	}
	net := h.journal.UntilNow(all)
	past := h.describe(id, runs, changes.Tally(net.Changes(), mostChanges))
	past.TouchedHistory, past.Notes = all.TouchedHistory(), changes.Notes(all)
	return past, func() journal.Difference { return net }, nil
}

// describe sums up a step, or the steps of a run.
func (h *History) describe(id string, steps journal.Runs, effects result.Effects) PastRun {
	last := steps[len(steps)-1]
	past := PastRun{
		RunID: id, Ended: last.Ended, Tool: last.Tool, Label: last.Label, Undid: last.Undoes,
		Interrupted: last.Interrupted, Running: h.journal.Live(last), Undone: true,
		Changes: effects.Changes, ChangesOmitted: effects.ChangesOmitted,
		Summary: changes.Summary(steps, effects), TouchedHistory: steps.TouchedHistory(), Notes: changes.Notes(steps),
	}
	if h.journal.IsOnlyStep(last) {
		past.RunID = last.StepOf
	} else if id == last.ID {
		past.StepOf = last.StepOf
	}
	for _, step := range steps {
		past.Undone = past.Undone && h.journal.Undone(step)
	}
	if past.Others = h.caller != "" && last.Caller != h.caller; past.Others {
		past.Label = "" // A person's command line can hold a secret.
	}
	return past
}

// RecordedWorkspace returns the nearest of a real path and the folders above it in which runs are recorded, or "".
func RecordedWorkspace(stateDir, folder string) string {
	for last := ""; folder != last; folder, last = filepath.Dir(folder), folder {
		if journal.In(stateDir, folder).Recorded() {
			return folder
		}
	}
	return ""
}
