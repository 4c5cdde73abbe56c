package plugin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/grade"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// gradeOutputBudget is shared among the cases, so that a result stays small however many there are.
	gradeOutputBudget = 2 << 20
	// wallClockFactor leaves a program its processor time even on a machine that is very busy.
	wallClockFactor = 5
)

// Grade is the [Result.Value] of grade.
type Grade = result.Grade

var gradeTool = tool{
	name: "grade",
	describe: func(setting) Tool {
		const text = "Judge a submission. Each case runs in a fresh sandbox that has only files, " +
			"with no workspace and no network, and gets a verdict."
		return Tool{Description: text, ReadOnly: true}
	},
	results:  []any{result.Grade{}},
	handle:   taking((*invocation).grade),
	tooLarge: fmt.Errorf("the call %w of 16 MiB; send fewer cases or smaller files in each call", arguments.ErrTooMany),
	maxJSON:  16 << 20,
}

// The arguments of grade, and their parts.
type (
	GradeArgs = grade.Args
	GradeCase = grade.Case
	GradeFile = grade.File
)

// Grade judges a submission.
func (s *Session) Grade(ctx context.Context, from Caller, args GradeArgs) (*Answer[*Grade], error) {
	return do[*Grade](ctx, s, from, "grade", &args)
}

func (c *invocation) grade(ctx context.Context, args GradeArgs) (*Result, error) {
	submission, req, err := c.gradeRequest(args)
	if err != nil {
		return nil, err
	}
	c.record.SetSource(req.text)
	plan, err := c.planSealed(req, submission.Memory)
	if err != nil {
		return nil, err
	}
	trial := &trial{invocation: c, submission: submission, plan: plan}
	graded, err := trial.run(ctx)
	if err != nil {
		return nil, err
	}
	c.record.End(audit.Outcome{Status: "ok", Verdict: graded.Verdict, Enforcement: graded.Sandbox.Enforcement})
	return newResult(graded, graded.Text()), nil
}

// gradeRequest returns the request that every case shares.
func (c *invocation) gradeRequest(args GradeArgs) (grade.Submission, request, error) {
	s := grade.Read(args, c.faults)
	req := request{
		// Buffered, so that printing costs a submission what it would outside.
		program:  sandbox.NewProgram(protocol.Start{Source: []byte(s.Code), Argv: s.Argv, Trial: &s.Trial, Buffered: true}),
		text:     []byte(s.Code + commandLine(s.Argv)),
		packages: args.Packages,
		file:     args.CodeFile,
		timeout:  cmp.Or(s.Timeout, max(c.session.config.Policy.TimeoutFor(0), wallClockFactor*s.Trial.CPU)),
	}
	for _, each := range s.Cases {
		checkWords(c.faults, "argv with a case's args", slices.Concat(s.Argv, each.Args))
	}
	return s, req, c.checked()
}

// planSealed plans runs that see no workspace and have no network, whatever the mode.
func (c *invocation) planSealed(req request, memory int64) (plan, error) {
	s := c.session
	c.record.Update(func(line *audit.Line) { line.Mode = policy.ReadOnly })
	// The operator's requirements file lies in the workspace.
	view, err := s.view(c.Scope, policy.ReadOnly)
	if err != nil {
		return plan{}, err
	}
	needs, err := s.environments.Needs(view, req.program.Source, req.packages)
	return plan{
		request: req, view: s.workspace.Empty(s.environments.CacheDir()), launcher: s.sandboxes.Sealed(memory),
		needs: needs.WithoutProject(),
	}, err
}

// A trial runs the cases of one submission, a few at a time.
type trial struct {
	*invocation
	submission grade.Submission
	plan       plan

	mu    sync.Mutex
	cases []result.Case
	// begun counts cases, and collected the bytes of their files.
	begun, collected int
	// last is how the latest case ended. It stands for what they all have in common.
	last   result.Ending
	failed bool
}

func (t *trial) run(ctx context.Context) (*result.Grade, error) {
	t.cases = make([]result.Case, len(t.submission.Cases))
	workers, ctx := errgroup.WithContext(ctx)
	for range min(len(t.cases), runtime.GOMAXPROCS(0)) {
		workers.Go(func() error {
			for i, more := t.take(); more; i, more = t.take() {
				if err := t.runCase(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return result.NewGrade(t.inOrder(), t.last.RunID, t.last.Sandbox), nil
}

func (t *trial) take() (index int, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index = t.begun
	t.begun++
	return index, index < len(t.cases) && (!t.failed || !t.submission.StopOnFailure)
}

// runCase takes one case along the path of every run.
func (t *trial) runCase(ctx context.Context, index int) error {
	given := t.submission.Cases[index]
	ready, err := t.prepare(ctx, t.plan)
	if err != nil {
		return err
	}
	capture := t.session.outputs.NewCapture(ready.box.View.Owner)
	defer capture.Close()
	program := ready.program
	program.MaxOutput = grade.MaxOutput
	program.Stdout, program.Stderr = t.destinations(capture)
	program.Args = given.Args
	program.File = t.plan.file
	if len(program.Argv) > 0 {
		program.Argv = slices.Concat(program.Argv, given.Args)
	}
	if given.Stdin != "" {
		program.Stdin = strings.NewReader(given.Stdin)
	}
	var stdout strings.Builder
	if given.Stdout != nil {
		program.Stdout = io.MultiWriter(program.Stdout, &stdout)
	}
	end, exit, err := t.execute(ctx, ready, program)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err // Our own failure is never a verdict.
	}

	judged := t.submission.Judge(given, end, exit.Exit, stdout.String())
	judged.Stdout, judged.Stderr = capture.Take(min(gradeOutputBudget/len(t.cases), result.OutputBudget), true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keepWithinLimit(&judged)
	t.cases[index], t.last, t.failed = judged, end, t.failed || judged.Verdict != result.Passed
	return nil
}

// keepWithinLimit leaves out the collected files that the cases together have no room for.
func (t *trial) keepWithinLimit(judged *result.Case) {
	for _, name := range slices.Sorted(maps.Keys(judged.Files)) {
		if size := len(judged.Files[name].Content); t.collected+size <= protocol.MaxCollected {
			t.collected += size
		} else {
			delete(judged.Files, name)
			judged.Notes = append(judged.Notes, "a file was not collected: the limit is 16 MiB for all cases")
		}
	}
}

// inOrder returns the cases as if they had run one by one: under stop_on_failure, those after the first failure are
// skipped even if they had already begun.
func (t *trial) inOrder() []result.Case {
	stopped := false
	for i, judged := range t.cases {
		if stopped {
			t.cases[i] = result.Case{Name: t.submission.Cases[i].Name, Verdict: result.Skipped}
		}
		stopped = stopped || t.submission.StopOnFailure && judged.Verdict != result.Passed
	}
	return t.cases
}
