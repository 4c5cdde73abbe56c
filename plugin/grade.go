package plugin

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/environment"
	"github.com/glovebox-sh/glovebox/plugin/internal/grade"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

var gradeTool = tool{
	name: "grade",
	describe: func(describer) Tool {
		const text = "Judge a submission. Each case runs in a fresh sandbox that has only files, " +
			"with no workspace and no network, and gets a verdict."
		return Tool{Description: text, ReadOnly: true}
	},
	results: []any{result.Grade{}},
	handle:  handlerFor((*invocation).grade),
}

// The arguments of grade, its result, and their parts.
type (
	GradeArgs      = grade.Args
	GradeCase      = grade.Case
	GradeFile      = grade.File
	GradeValidator = grade.Validator
	Grade          = result.Grade
	GradedCase     = result.Case
	Language       = grade.Language
)

// Languages returns those that grade has, given [Config.Languages].
func Languages(configured map[string]Language) map[string]Language {
	return grade.Languages(configured)
}

// Grade judges a submission.
func (s *Session) Grade(ctx context.Context, from Caller, args GradeArgs) (*Answer[*Grade], error) {
	return do[*Grade](ctx, s, from, "grade", &args)
}

func (c *invocation) grade(ctx context.Context, args GradeArgs) (*Result, error) {
	s := c.session
	submission := grade.Read(args, Languages(s.config.Languages), c.faults)
	for _, each := range submission.Cases {
		checkWords(c.faults, "argv with a case's args", slices.Concat(args.Argv, each.Args))
	}
	if err := c.argumentError(); err != nil {
		return nil, err
	}
	c.record.SetSource(append(submission.Text(), commandLine(args.Argv)...))
	c.record.Update(func(line *audit.Line) { line.Mode = policy.ReadOnly })
	// The operator's requirements file lies in the workspace, as the files of cases do.
	view, err := s.view(c.Scope, policy.ReadOnly)
	if err != nil {
		return nil, err
	}
	needs, err := s.environments.Needs(view, submission.Python(), args.Packages)
	if err != nil {
		return nil, err
	}
	settings := grade.Settings{Timeout: s.config.Policy.TimeoutFor(0), Builds: &s.builds}
	settings.Memory, _ = s.config.Policy.Limits()
	graded, err := submission.Run(ctx, gradingHost{c, view, needs.WithoutProject(), settings.Memory}, settings)
	if err != nil {
		return nil, err
	}
	graded.RunID = c.runID
	c.record.End(audit.Outcome{Status: "ok", Verdict: graded.Verdict, Enforcement: graded.Sandbox.Enforcement})
	return newResult(graded, graded.Text()), nil
}

// A gradingHost takes each of a call's programs along the path of every run, in a sandbox that sees no workspace and
// has no network, whatever the mode.
type gradingHost struct {
	call      *invocation
	workspace workspace.View
	needs     environment.Needs
	memory    int64
}

func (h gradingHost) Admit(ctx context.Context) (func(), error) { return h.call.admit(ctx, false) }

func (h gradingHost) NewCapture() outputs.Capture {
	return h.call.session.outputs.NewCapture(h.workspace.Owner)
}

func (h gradingHost) Open(name string) (file *os.File, err error) {
	view, path, err := h.workspace.ForTransfer(name, h.call.session.outputs.Dir)
	if err == nil {
		file, err = view.Open(path)
	}
	if _, isDenial := errors.AsType[*policy.Denial](err); isDenial {
		return nil, refusal.Denied.Wrap(inert.Error(err))
	} else if _, coded := errors.AsType[*refusal.Error](err); err != nil && !coded {
		return nil, refusal.Invalid.Errorf("cannot read a case's file %s: %w", inert.Line(name), inert.Error(err))
	}
	return file, err
}

func (h gradingHost) Prepare(
	ctx context.Context, p grade.Program,
) (func(context.Context) (grade.Ended, error), error) {
	admitted, s := *h.call, h.call.session
	admitted.Admit = nil // The grader has called Admit itself, once for a submission and its judge.
	if p.Stack = h.memory; p.Memory > 0 {
		p.Stack = min(p.Memory, h.memory)
	}
	program := sandbox.NewProgram(protocol.Start{
		Source: p.Source, Args: p.Args, Argv: p.Argv, TestRun: &p.TestRun, Buffered: !p.Unbuffered,
	})
	program.Stdin, program.Channel, program.Asleep = p.Stdin, p.Channel, p.Asleep
	ready, err := admitted.prepare(ctx, plan{
		request: request{program: program, timeout: p.Timeout, isCommand: len(p.Argv) > 0},
		view:    s.workspace.Empty(s.environments.CacheDir()), launcher: s.sandboxes.Sealed(p.Memory), needs: h.needs,
	})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (grade.Ended, error) {
		program := &ready.program
		program.File, program.Stdout, program.Stderr, program.MaxOutput = p.File, p.Stdout, p.Stderr, p.MaxOutput
		end, exit, err := admitted.execute(ctx, ready)
		if err == nil && exit.NoExec { // That is no fault of the submission's.
			err = refusal.Unavailable.Errorf("the program cannot start, because its folder is mounted noexec; " +
				"set TMPDIR to one that is not")
		}
		return grade.Ended{
			Ending: end, OverTime: p.CPU > 0 && exit.CPU > p.CPU, NotFound: exit.NotFound, Collected: exit.Collected,
		}, err
	}, nil
}
