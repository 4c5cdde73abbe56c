package grade

import (
	"cmp"
	"context"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const (
	// maxOutput is the most that a case may print on both streams together, unless more is expected of it.
	maxOutput = 32 << 20
	maxData   = 1 << 30
	// outputBudget is shared among the cases, so that a result stays small however many there are.
	outputBudget = 2 << 20
	// wallClockFactor leaves a program its processor time even on a machine that is very busy.
	wallClockFactor = 5
)

// A grader runs the cases of one submission, a few at a time.
type grader struct {
	Submission
	host     Host
	settings Settings

	mu sync.Mutex
	// begun counts cases, and collected the bytes of their files.
	begun, collected int
	failed           bool
	// sandbox is that of the latest program. It stands for what they all have in common.
	sandbox result.Sandbox
}

// A scoredCase is a case's result with its share of the score.
type scoredCase struct {
	result.Case
	weight float64
	group  string
	// checked says that more than an exit status has decided the verdict.
	checked bool
}

// Run grades the submission.
func (s Submission) Run(ctx context.Context, host Host, settings Settings) (*result.Grade, error) {
	g := &grader{Submission: s, host: host, settings: settings}
	g.Timeout = cmp.Or(s.Timeout, max(settings.Timeout, wallClockFactor*s.CPU))
	// A mistake in the problem is found first, and so whatever the submission is.
	for _, c := range s.Cases {
		if err := cmp.Or(g.checkData(c.StdinFile), g.checkData(c.StdoutFile)); err != nil {
			return nil, err
		}
	}
	var built build
	var err error
	if g.validator != nil {
		var compiled source
		if compiled, built, err = g.compile(ctx, *g.validator, 0); err != nil {
			return nil, err
		} else if g.validator = &compiled; built.failed() {
			return nil, refusal.Invalid.Errorf("the %s does not compile: %s",
				g.role(), inert.LineOf(built.messages(), 2000))
		}
	}
	if g.source, built, err = g.compile(ctx, g.source, s.CompileTimeout); err != nil {
		return nil, err
	}
	var cases []scoredCase
	switch g.sandbox = built.ending.Sandbox; {
	case built.failed():
		for _, c := range s.Cases {
			cases = append(cases, c.scored(result.Case{Verdict: result.CompileError}, true))
		}
	case len(s.tests) > 0:
		cases, err = g.runSuite(ctx)
	default:
		cases, err = g.runCases(ctx)
	}
	if err != nil {
		return nil, err
	}
	graded := g.score(cases)
	if graded.Compile = built.messages(); built.outcome.Verdict != "" {
		graded.Compiler = &built.outcome
	}
	return graded, nil
}

func (c Case) scored(outcome result.Case, checked bool) scoredCase {
	outcome.Name = c.Name
	return scoredCase{outcome, *cmp.Or(c.Weight, new(1.0)), c.Group, checked}
}

// score gives the result as if the cases had run one by one: under stop_on_failure, those after the first failure are
// skipped even if they had already begun.
func (g *grader) score(cases []scoredCase) *result.Grade {
	outcomes, failedGroups := make([]result.Case, len(cases)), map[string]bool{}
	stopped, checked := false, false
	for i, c := range cases {
		if outcomes[i] = c.Case; stopped {
			outcomes[i] = result.Case{Name: c.Name, Verdict: result.Skipped}
		}
		stopped = stopped || g.StopOnFailure && c.Verdict != result.Passed && c.Verdict != result.Skipped
		failedGroups[c.group] = failedGroups[c.group] || c.group != "" && outcomes[i].Verdict != result.Passed
		checked = checked || c.checked
	}
	var earned, possible float64
	for i, c := range cases {
		if possible += c.weight; outcomes[i].Verdict == result.Passed && !failedGroups[c.group] {
			earned += c.weight
		}
	}
	graded := result.NewGrade(outcomes, g.sandbox)
	graded.Score, graded.ExitStatusOnly = earned/possible, !checked
	return graded
}

func (g *grader) runCases(ctx context.Context) ([]scoredCase, error) {
	cases := make([]scoredCase, len(g.Cases))
	for i, c := range g.Cases {
		cases[i] = c.scored(result.Case{Verdict: result.Skipped}, false)
	}
	workers, ctx := errgroup.WithContext(ctx)
	for range min(len(cases), runtime.GOMAXPROCS(0)) {
		workers.Go(func() (err error) {
			for i, more := g.nextCase(); more && err == nil; i, more = g.nextCase() {
				cases[i], err = g.runCase(ctx, g.Cases[i])
			}
			return err
		})
	}
	return cases, workers.Wait()
}

func (g *grader) nextCase() (index int, more bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	index = g.begun
	g.begun++
	return index, index < len(g.Cases) && (!g.failed || !g.StopOnFailure)
}

func (g *grader) runCase(ctx context.Context, c Case) (scoredCase, error) {
	leave, err := g.host.Admit(ctx)
	if err != nil {
		return scoredCase{}, err
	}
	defer leave()
	input, inputErr := g.open(c.StdinFile, &c.Stdin)
	defer input.close()
	expected, expectedErr := g.open(c.StdoutFile, c.Stdout)
	defer expected.close()
	if err := cmp.Or(inputErr, expectedErr); err != nil {
		return scoredCase{}, err
	}

	capture, stderrTail := g.host.NewCapture(), &tail.Buffer{}
	defer capture.Close()
	p := g.submissionProgram(c.Args, input, expected)
	p.Stdout, p.Stderr = cmp.Or[io.Writer](g.Stdout, capture.Stdout), cmp.Or[io.Writer](g.Stderr, capture.Stderr)
	p.Stderr = io.MultiWriter(p.Stderr, stderrTail)
	difference := func() (string, error) { return "", nil }
	if expected.given && g.validator == nil {
		compare, err := g.comparison(c)
		if err != nil {
			return scoredCase{}, err
		}
		var output io.Writer
		output, difference = compare.stream(expected.reader())
		p.Stdout = io.MultiWriter(p.Stdout, output)
	}

	var outcome result.Case
	checked := expected.given || g.validator != nil
	switch test := cmp.Or(c.Test, g.Test); {
	case g.validator != nil:
		outcome, err = g.runValidated(ctx, p, c, input, expected)
	case test != "":
		outcome, checked, err = g.runTest(ctx, p, test, input, expected.given)
	default:
		var end Ended
		if end, err = runAlone(ctx, g.host, p); err == nil {
			outcome, err = g.submissionCase(end), missingCommand(end, p)
		}
	}
	differs, readErr := difference()
	if err = cmp.Or(err, readErr); err != nil {
		return scoredCase{}, err // Our own failure is never a verdict.
	}
	g.refineVerdict(&outcome, stderrTail.String())
	if outcome.Verdict == result.Passed && differs != "" {
		outcome.Verdict, outcome.Difference = result.WrongOutput, differs
	}
	if g.emptyCases && !checked {
		outcome.Notes = append(outcome.Notes, "cases is empty, so no output was checked")
	}
	outcome.Stdout, outcome.Stderr = capture.Take(min(outputBudget/len(g.Cases), result.OutputBudget), true)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failed = g.failed || outcome.Verdict != result.Passed
	return c.scored(outcome, checked), nil
}

// submissionProgram returns the submission's program under its limits, but for its output.
func (g *grader) submissionProgram(args []string, input, expected caseData) Program {
	p := g.source.program(min(cmp.Or(g.memory, g.settings.Memory), g.settings.Memory), args)
	p.CPU, p.Timeout, p.Collect = g.CPU, g.Timeout, g.collect
	p.Asleep, p.ReportAsleep = g.Asleep, g.Asleep != nil
	p.Memory, p.MaxOutput = g.memory, max(maxOutput, 2*expected.size)
	if input.size > 0 {
		p.Stdin, p.InputFile = input.reader(), true
	}
	// The file of input lies in memory. Each limit has a pool of its own, so the allowance goes in large steps.
	if step := int64(8 << 20); p.Memory > 0 {
		p.Memory += (input.size + step/2) / step * step
	}
	return p
}

// caseOf judges a program by its ending alone.
func caseOf(end Ended) result.Case {
	c := result.Case{
		Verdict: cmp.Or(end.limit(), result.Passed), ExitCode: end.ExitCode, Signal: end.Signal,
		Usage: end.Usage, DurationMs: end.DurationMs, Denials: end.Denials, Notes: end.Notes,
	}
	if c.Verdict == result.Passed && !end.exitedWith(0) {
		c.Verdict = result.CaseFailed
	}
	return c
}

// submissionCase is caseOf for the submission, with as many of its files as the cases together have room for.
func (g *grader) submissionCase(end Ended) result.Case {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sandbox = end.Sandbox
	c := caseOf(end)
	for _, name := range slices.Sorted(maps.Keys(end.Collected)) {
		content := end.Collected[name]
		if g.collected+len(content) > protocol.MaxCollected {
			c.Notes = append(c.Notes, "a file was not collected: the limit is 16 MiB for all cases")
			continue
		}
		if g.collected += len(content); c.Files == nil {
			c.Files = map[string]result.File{}
		}
		c.Files[name] = result.File{Content: append([]byte{}, content...)}
	}
	return c
}

// refineVerdict tells from the end of stderr that a program ran out of memory, and fails an empty one. Since the
// program writes that text, it only ever chooses among ways to fail.
func (g *grader) refineVerdict(c *result.Case, stderr string) {
	sign := g.source.language.outOfMemory
	if g.source.isPython() {
		stderr = strings.TrimSpace(stderr) // Only the last exception ended it.
		stderr = stderr[strings.LastIndex(stderr, "\n")+1:]
	}
	switch {
	case c.Verdict == result.CaseFailed && sign != "" && strings.Contains("\n"+stderr, "\n"+sign):
		c.Verdict = result.MemoryLimitHit
	case c.Verdict == result.Passed && g.isEmpty:
		c.Verdict, c.Notes = result.CaseFailed, append(c.Notes, "code is empty")
	}
}
