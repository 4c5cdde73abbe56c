package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/batch"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/problem"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

type gradeFlags struct {
	batchFlags
	json, isolate bool
	timeLimit     time.Duration
}

func gradeCommand(flags *config.Flags) *cobra.Command {
	var own gradeFlags
	cmd := &cobra.Command{
		Use:   "grade PROBLEM SUBMISSION...",
		Short: "Grade submissions to a problem, in any language",
		Long: `PROBLEM is a Kattis package, a folder of NAME.in with NAME.out or NAME.ans, or
a folder of unittest or pytest files. Each SUBMISSION is a file or a folder,
whose language goes by its name. The exit status is as for batch.`,
		Example: `  glovebox grade cases submissions/*
  glovebox grade --time-limit 2s --output answers.jsonl tests students/*`,
		Args: cobra.MinimumNArgs(2),
		RunE: withSettings(flags, own.run),
	}
	f := cmd.Flags()
	own.register(f)
	f.BoolVar(&own.json, "json", false, "print batch's answers in place of the table")
	f.DurationVar(&own.timeLimit, "time-limit", 0, "processor time for each case (default: the package's)")
	f.BoolVar(&own.isolate, "isolate-tests", true, "with =false, tests run in the submission's own process")
	return cmd
}

func (f *gradeFlags) run(cmd *cobra.Command, s *config.Settings, paths []string) error {
	folder, submissions := paths[0], paths[1:]
	if err := f.validate(); err != nil {
		return err
	}
	root, err := filepath.Abs(folder)
	if err == nil {
		root, err = hostpath.Resolve(root)
	}
	if err != nil {
		return err
	}
	p, err := problem.Read(root, plugin.Languages(s.Languages))
	if err != nil {
		return fmt.Errorf("%s: %w", folder, inert.Error(err))
	}
	p.Args.CPU, p.Args.IsolateTests = cmp.Or(f.timeLimit, p.Args.CPU), &f.isolate
	// The flag is the submissions' limit. As the operator's it would bind their compiler and their judge too.
	if cmd.Flags().Changed("memory") {
		p.Args.Memory = s.TakeMemory()
	}
	s.Workspace, s.Mode, s.Tools = root, string(policy.ReadOnly), []string{"grade"}

	if !f.json {
		f.table = &table{order: submissions}
	}
	for _, output := range []string{f.output, f.junit} {
		if slices.Contains(submissions, output) {
			return errors.New(inert.Line(output) + " is both a submission and a file to write; name another")
		}
	}
	total := func() int64 { return int64(len(submissions)) }
	return f.batchFlags.run(s, batch.Submissions(submissions, p.Submit), total)
}

// A table has a row for each submission.
type table struct {
	order []string
	rows  []batch.Outcome
}

func (t *table) add(o batch.Outcome) { t.rows = append(t.rows, o.Brief()) }

// print does nothing if t is nil.
func (t *table) print() error {
	if t == nil || len(t.rows) == 0 {
		return nil
	}
	place := map[string]int{}
	for i, id := range t.order {
		place[id] = i
	}
	slices.SortStableFunc(t.rows, func(a, b batch.Outcome) int { return place[a.ID] - place[b.ID] })
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "SUBMISSION\tVERDICT\tPASSED\tSCORE\tFIRST FAILURE")
	for _, o := range t.rows {
		passed, total := o.Count()
		fmt.Fprintf(out, "%s\t%s\t%d/%d\t%.2f\t%s\n",
			inert.Line(o.ID), inert.Line(o.Status()), passed, total, o.Score, inert.LineOf(o.Detail(), 300))
	}
	return out.Flush()
}
