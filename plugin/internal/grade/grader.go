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
	// MaxOutput is the most that a case may print on both streams together, unless more is expected of it.
	MaxOutput = 32 << 20
	maxData   = 1 << 30
	// outputBudget is shared among the cases, so that a result stays small however many there are.
	outputBudget = 2 << 20
	// wallClockFactor leaves a program its processor time even on a machine that is very busy.
	wallClockFactor = 5
)

// A trial runs the cases of one submission, a few at a time.
type trial struct {
	Submission
	host  Host
	terms Terms

	mu sync.Mutex
	// begun counts cases, and collected the bytes of their files.
	begun, collected int
	failed           bool
	// sandbox is that of the latest program. It stands for what they all have in common.
	sandbox result.Sandbox
}

// A judged case counts for so much of the score.
type judged struct {
	result.Case
	weight float64
	group  string
	// checked says that more than an exit status has decided the verdict.
	checked bool
}

// Run grades the submission.
func (s Submission) Run(ctx context.Context, host Host, terms Terms) (*result.Grade, error) {
	t := &trial{Submission: s, host: host, terms: terms}
	t.Timeout = cmp.Or(s.Timeout, max(terms.Timeout, wallClockFactor*s.CPU))
	// A mistake in the problem is found first, and so whatever the submission is.
	for _, c := range s.Cases {
		if err := cmp.Or(t.checkData(c.StdinFile), t.checkData(c.StdoutFile)); err != nil {
			return nil, err
		}
	}
	var made build
	var err error
	if t.validator != nil {
		var compiled source
		if compiled, made, err = t.compile(ctx, *t.validator, 0); err != nil {
			return nil, err
		} else if t.validator = &compiled; made.failed() {
			return nil, refusal.Invalid.Errorf("the %s does not compile: %s",
				t.role(), inert.LineOf(made.words(), 2000))
		}
	}
	if t.source, made, err = t.compile(ctx, t.source, s.CompileTimeout); err != nil {
		return nil, err
	}
	var cases []judged
	switch t.sandbox = made.ending.Sandbox; {
	case made.failed():
		for _, c := range s.Cases {
			cases = append(cases, c.judged(result.Case{Verdict: result.CompileError}, true))
		}
	case len(s.tests) > 0:
		cases, err = t.runSuite(ctx)
	default:
		cases, err = t.runCases(ctx)
	}
	if err != nil {
		return nil, err
	}
	graded := t.sum(cases)
	if graded.Compile = made.words(); made.outcome.Verdict != "" {
		graded.Compiler = &made.outcome
	}
	return graded, nil
}

func (c Case) judged(outcome result.Case, checked bool) judged {
	outcome.Name = c.Name
	return judged{outcome, *cmp.Or(c.Weight, new(1.0)), c.Group, checked}
}

// sum gives the result as if the cases had run one by one: under stop_on_failure, those after the first failure are
// skipped even if they had already begun.
func (t *trial) sum(cases []judged) *result.Grade {
	outcomes, spoiled := make([]result.Case, len(cases)), map[string]bool{}
	stopped, checked := false, false
	for i, c := range cases {
		if outcomes[i] = c.Case; stopped {
			outcomes[i] = result.Case{Name: c.Name, Verdict: result.Skipped}
		}
		stopped = stopped || t.StopOnFailure && c.Verdict != result.Passed && c.Verdict != result.Skipped
		spoiled[c.group] = spoiled[c.group] || c.group != "" && outcomes[i].Verdict != result.Passed
		checked = checked || c.checked
	}
	var earned, possible float64
	for i, c := range cases {
		if possible += c.weight; outcomes[i].Verdict == result.Passed && !spoiled[c.group] {
			earned += c.weight
		}
	}
	graded := result.NewGrade(outcomes, t.sandbox)
	graded.Score, graded.ExitStatusOnly = earned/possible, !checked
	return graded
}

func (t *trial) runCases(ctx context.Context) ([]judged, error) {
	cases := make([]judged, len(t.Cases))
	for i, c := range t.Cases {
		cases[i] = c.judged(result.Case{Verdict: result.Skipped}, false)
	}
	workers, ctx := errgroup.WithContext(ctx)
	for range min(len(cases), runtime.GOMAXPROCS(0)) {
		workers.Go(func() (err error) {
			for i, more := t.take(); more && err == nil; i, more = t.take() {
				cases[i], err = t.runCase(ctx, t.Cases[i])
			}
			return err
		})
	}
	return cases, workers.Wait()
}

func (t *trial) take() (index int, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	index = t.begun
	t.begun++
	return index, index < len(t.Cases) && (!t.failed || !t.StopOnFailure)
}

func (t *trial) runCase(ctx context.Context, c Case) (judged, error) {
	leave, err := t.host.Admit(ctx)
	if err != nil {
		return judged{}, err
	}
	defer leave()
	input, inputErr := t.open(c.StdinFile, &c.Stdin)
	defer input.close()
	expected, expectedErr := t.open(c.StdoutFile, c.Stdout)
	defer expected.close()
	if err := cmp.Or(inputErr, expectedErr); err != nil {
		return judged{}, err
	}

	capture, lastWords := t.host.NewCapture(), &tail.Buffer{}
	defer capture.Close()
	p := t.submitted(c.Args, input, expected)
	p.Stdout, p.Stderr = cmp.Or[io.Writer](t.Stdout, capture.Stdout), cmp.Or[io.Writer](t.Stderr, capture.Stderr)
	p.Stderr = io.MultiWriter(p.Stderr, lastWords)
	difference := func() (string, error) { return "", nil }
	if expected.given && t.validator == nil {
		compare, err := t.comparison(c)
		if err != nil {
			return judged{}, err
		}
		var output io.Writer
		output, difference = compare.asItComes(expected.reader())
		p.Stdout = io.MultiWriter(p.Stdout, output)
	}

	var outcome result.Case
	checked := expected.given || t.validator != nil
	switch test := cmp.Or(c.Test, t.Test); {
	case t.validator != nil:
		outcome, err = t.runValidated(ctx, p, c, input, expected)
	case test != "":
		outcome, checked, err = t.runTest(ctx, p, test, input, expected.given)
	default:
		var end Ended
		if end, err = runAlone(ctx, t.host, p); err == nil {
			outcome, err = t.ended(end), missingCommand(end, p)
		}
	}
	differs, readErr := difference()
	if err = cmp.Or(err, readErr); err != nil {
		return judged{}, err // Our own failure is never a verdict.
	}
	t.refine(&outcome, lastWords.String())
	if outcome.Verdict == result.Passed && differs != "" {
		outcome.Verdict, outcome.Difference = result.WrongOutput, differs
	}
	if t.emptyCases && !checked {
		outcome.Notes = append(outcome.Notes, "cases is empty, so no output was checked")
	}
	outcome.Stdout, outcome.Stderr = capture.Take(min(outputBudget/len(t.Cases), result.OutputBudget), true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failed = t.failed || outcome.Verdict != result.Passed
	return c.judged(outcome, checked), nil
}

// submitted returns the submission's program under its limits, but for its output.
func (t *trial) submitted(args []string, input, expected data) Program {
	p := t.source.program(min(cmp.Or(t.memory, t.terms.Memory), t.terms.Memory), args)
	p.CPU, p.Timeout, p.Collect = t.CPU, t.Timeout, t.collect
	p.Asleep, p.TellAsleep = t.Asleep, t.Asleep != nil
	p.Memory, p.MaxOutput = t.memory, max(MaxOutput, 2*expected.size)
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

// ended is caseOf for the submission, with as many of its files as the cases together have room for.
func (t *trial) ended(end Ended) result.Case {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sandbox = end.Sandbox
	c := caseOf(end)
	for _, name := range slices.Sorted(maps.Keys(end.Collected)) {
		content := end.Collected[name]
		if t.collected+len(content) > protocol.MaxCollected {
			c.Notes = append(c.Notes, "a file was not collected: the limit is 16 MiB for all cases")
			continue
		}
		if t.collected += len(content); c.Files == nil {
			c.Files = map[string]result.File{}
		}
		c.Files[name] = result.File{Content: append([]byte{}, content...)}
	}
	return c
}

// refine tells from a program's last words that it ran out of memory. It can only choose among ways to fail.
func (t *trial) refine(c *result.Case, stderr string) {
	sign := t.source.language.outOfMemory
	if t.source.isPython() {
		stderr = strings.TrimSpace(stderr) // Only the last exception ended it.
		stderr = stderr[strings.LastIndex(stderr, "\n")+1:]
	}
	switch {
	case c.Verdict == result.CaseFailed && sign != "" && strings.Contains("\n"+stderr, "\n"+sign):
		c.Verdict = result.MemoryLimitHit
	case c.Verdict == result.Passed && t.isEmpty:
		c.Verdict, c.Notes = result.CaseFailed, append(c.Notes, "code is empty")
	}
}
