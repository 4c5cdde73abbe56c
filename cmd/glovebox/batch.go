package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/batch"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/policy"
)

func batchCommand(flags *config.Flags) *cobra.Command {
	var jobs int
	cmd := &cobra.Command{
		Use:   "batch [FILE]",
		Short: "Run many calls, one JSON line each",
		Long: `Read {"id", "tool", "arguments"} lines from FILE or stdin, and write
{"id", "result"} or {"id", "error"} lines in the same order. The mode is
read-only by default.

The exit status is 0 if every line got a result, whatever the programs did, and
otherwise 1.`,
		Example: `  echo '{"tool": "python", "arguments": {"code": "print(1)"}}' | glovebox batch
  glovebox batch --backend container --jobs 8 calls.jsonl > results.jsonl`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, files []string) error {
			if jobs < 1 || jobs > 1024 {
				return errors.New("--jobs must be between 1 and 1024")
			}
			s, err := loadForWorkspace(flags)
			if err != nil {
				return err
			}
			s.Mode = cmp.Or(s.Mode, string(policy.ReadOnly))
			if len(s.Tools) == 0 {
				s.Tools = []string{"python", "exec", "http_request"}
			}
			in, err := openInput(files, "the calls")
			if err != nil {
				return err
			}
			return runBatch(s, in, jobs)
		},
	}
	cmd.Flags().IntVarP(&jobs, "jobs", "j", runtime.NumCPU(), "run `N` calls at a time")
	return cmd
}

func runBatch(s *config.Settings, in *os.File, jobs int) error {
	session, end, err := pooled(s, false)
	if err != nil {
		return err
	}
	defer end()
	ctx, began := interruptible(), time.Now()
	progress, finish := showProgress(in)
	summary, err := batch.Run(ctx, session, in, os.Stdout, jobs, progress)
	finish()
	text := describeBatch(summary)
	if ctx.Err() != nil {
		text = "interrupted after " + text
	}
	fmt.Fprintf(os.Stderr, "glovebox: %s, in %v\n", text, time.Since(began).Round(10*time.Millisecond))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && summary.Errors > 0:
		return exitStatus(1)
	}
	return err
}

func describeBatch(s batch.Summary) string {
	return fmt.Sprintf("%d lines: %d succeeded, %d ran and failed, %d got an error from glovebox",
		s.Results+s.Errors, s.Results-s.Failed, s.Failed, s.Errors)
}

// showProgress draws a bar if stderr is a terminal, unless the results go to one
// too and so show the progress themselves.
func showProgress(in *os.File) (update func(batch.Summary), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) || term.IsTerminal(int(os.Stdout.Fd())) {
		return func(batch.Summary) {}, func() {}
	}
	var failed atomic.Int64
	display, total := mpb.New(mpb.WithOutput(os.Stderr)), batch.Count(in)
	options := []mpb.BarOption{
		mpb.BarWidth(40),
		// The terminal's echo of Ctrl-C moves the cursor, so each line returns it.
		mpb.PrependDecorators(decor.Name("\r")),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
			if total > 0 {
				return fmt.Sprintf("%d of %d lines, %d failed", s.Current, total, failed.Load())
			}
			return fmt.Sprintf("%d lines, %d failed", s.Current, failed.Load())
		})),
	}
	var bar *mpb.Bar
	if total > 0 {
		bar = display.AddBar(total+1, options...) // a bar that has finished cannot be removed
	} else {
		bar = display.AddSpinner(0, append(options, mpb.BarWidth(1))...)
	}
	update = func(s batch.Summary) {
		failed.Store(int64(s.Failed + s.Errors))
		bar.Increment()
	}
	return update, func() {
		bar.Abort(true)
		display.Wait()
		fmt.Fprint(os.Stderr, "\r")
	}
}
