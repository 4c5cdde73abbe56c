package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/batch"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	exitBatchError  = 1
	exitCheckFailed = 2
)

// batchTools are the tools that need no later call.
var batchTools = []string{"python", "exec", "grade", "http_request"}

type batchFlags struct {
	jobs                     int
	check, unordered, resume bool
	output, junit            string
	shard                    batch.Shard
	// table, if set, is printed in place of the answers.
	table *table
}

// register adds the flags that batch and grade share.
func (f *batchFlags) register(to *pflag.FlagSet) {
	to.IntVarP(&f.jobs, "jobs", "j", runtime.NumCPU(), "run `N` programs at a time")
	to.BoolVar(&f.check, "check", false, "exit with 2 if a program failed or a verdict is not passed")
	to.StringVar(&f.junit, "junit", "", "write a JUnit report to `FILE`")
	to.StringVar(&f.output, "output", "", "write the answers to `FILE`")
	to.BoolVar(&f.resume, "resume", false, "run only what the --output file has no up-to-date result for")
}

func (f *batchFlags) validate() error {
	if f.output == "-" {
		f.output = ""
	}
	switch {
	case f.jobs < 1 || f.jobs > 1024:
		return errors.New("--jobs must be between 1 and 1024")
	case f.resume && f.output == "":
		return errors.New("--resume needs --output, which names the file to go on with")
	}
	return nil
}

func (f *batchFlags) setShard(text string) error {
	_, _ = fmt.Sscanf(text, "%d/%d", &f.shard.Index, &f.shard.Of) // Printing it again shows any mistake.
	if s := f.shard; fmt.Sprintf("%d/%d", s.Index, s.Of) != text || s.Index < 0 || s.Index >= s.Of {
		return errors.New("it must be I/N with I from 0 to N-1, such as 0/4")
	}
	return nil
}

func batchCommand(flags *config.Flags) *cobra.Command {
	var own batchFlags
	cmd := &cobra.Command{
		Use:   "batch [FILE]",
		Short: "Run many calls, one JSON line each",
		Long: `Read {"id", "tool", "arguments"} lines from FILE or stdin, and write
{"id", "result"} or {"id", "error"} lines in the same order. The tools are
python, exec, grade and http_request, and the mode is read-only by default.

The exit status is 1 if a line got an error from glovebox. Otherwise it is 0,
or with --check 2 if a program failed or a verdict is not passed.`,
		Example: `  echo '{"tool": "python", "arguments": {"code": "print(1)"}}' | glovebox batch
  glovebox batch --check --junit report.xml --output results.jsonl calls.jsonl`,
		Args: cobra.MaximumNArgs(1),
		RunE: inWorkspace(flags, func(_ *cobra.Command, s *config.Settings, files []string) error {
			if err := own.validate(); err != nil {
				return err
			}
			s.Mode = cmp.Or(s.Mode, string(policy.ReadOnly))
			var err error
			if s.Tools, err = toolsForBatch(s.Tools); err != nil {
				return err
			}
			in, err := openInput(files, "the calls")
			if err != nil {
				return err
			}
			return own.run(s, batch.Lines(in, s.Workspace), func() int64 { return own.shard.Count(in) }, in)
		}),
	}
	f := cmd.Flags()
	own.register(f)
	f.BoolVar(&own.unordered, "unordered", false, "write each answer as soon as it is ready")
	f.Func("shard", "with `I/N`, run every Nth line from line I, counting from 0", own.setShard)
	return cmd
}

// toolsForBatch returns the batchTools that the operator allows. A config that serves agents too may allow others.
func toolsForBatch(allowed []string) ([]string, error) {
	if len(allowed) == 0 {
		return batchTools, nil
	}
	unfit := func(name string) bool { return !slices.Contains(batchTools, name) }
	tools := slices.DeleteFunc(slices.Clone(allowed), unfit)
	if len(tools) == 0 {
		return nil, fmt.Errorf("--tools names no tool that batch has; add one of %s", strings.Join(batchTools, ", "))
	}
	return tools, nil
}

// run runs the calls, which are read from the files in. total counts them, if there is progress to show.
func (f batchFlags) run(s *config.Settings, calls batch.Calls, total func() int64, in ...*os.File) error {
	session, end, err := pooledSession(s, false)
	if err != nil {
		return err
	}
	defer end()
	out, reports, err := f.openOutputs(in)
	if err != nil {
		return err
	}

	ctx, began := interruptible(), time.Now()
	var summary batch.Summary
	advance, endProgress := showProgress(total, out.File())
	count := func(o batch.Outcome) {
		summary.Add(o)
		reports.add(o)
		if f.table != nil {
			f.table.add(o)
		}
	}
	err = batch.Run(ctx, session, calls, out, batch.Options{
		Jobs: f.jobs, Unordered: f.unordered, Shard: f.shard,
		Skipped: func() { advance(false) },
		Report: func(o batch.Outcome) {
			count(o)
			advance(o.Status() != "passed")
		},
	})
	endProgress()
	fresh := summary.Lines
	err = errors.Join(err, out.Close(count), reports.close(), f.table.print())

	text := summary.String()
	if earlier := summary.Lines - fresh; earlier > 0 {
		text += fmt.Sprintf(", with %d from before", earlier)
	}
	if ctx.Err() != nil {
		text = "interrupted after " + text
	}
	fmt.Fprintf(os.Stderr, "glovebox: %s, in %v\n", text, time.Since(began).Round(10*time.Millisecond))
	if f.output != "" && summary.Errors > 0 {
		fmt.Fprintln(os.Stderr, "glovebox: the first error:", inert.Line(summary.FirstError))
	}
	if out.Untouched() {
		note(f.output + " keeps its old answers, since no line has a result")
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case summary.Errors > 0:
		return exitStatus(exitBatchError)
	case f.check && summary.Failed > 0:
		return exitStatus(exitCheckFailed)
	case f.check && summary.Lines == 0:
		return errors.New("--check has nothing to check, since the input is empty; see to what should have written it")
	}
	return nil
}

// openOutputs opens the file of answers, and the report if one is wanted. Neither may be the input or the other.
func (f batchFlags) openOutputs(in []*os.File) (out *batch.Output, reports reportFiles, err error) {
	out = batch.Stream(os.Stdout)
	if f.table != nil {
		f.output = cmp.Or(f.output, os.DevNull)
	}
	if isOpen(f.output, in) {
		return nil, nil, wouldOverwrite("--output", f.output)
	} else if f.output != "" {
		if out, err = batch.OpenOutput(f.output, f.resume); err != nil {
			return nil, nil, err
		}
	}
	if reports, err = createReportFiles(f.junit, "", append(in, out.File())...); err != nil {
		return nil, nil, errors.Join(err, out.Close(func(batch.Outcome) {}))
	}
	return out, reports, nil
}
