package grade

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const (
	// The folders and files that gb_judge.py and gb_submission.py expect.
	workFolder, testsFolder = "work/", "tests/"
	codeFile, configFile    = "solution.py", "config.json"
	reportFile              = "report"

	// reportTime is what the judge has to report, after the submission's time is up.
	reportTime = 5 * time.Second
	// maxRestarts bounds the tests of a suite that may each end the submission, or hang.
	maxRestarts = 10
)

// A judgeConfig is what the judge is told.
type judgeConfig struct {
	Suite   bool `json:"suite"`
	Isolate bool `json:"isolate"`
	// ChecksOutput says that stdout is compared, so what the two sides print must keep its order.
	ChecksOutput bool `json:"checksOutput"`
	// Modules are the submission's, and Done the tests of the suite that have had their turn.
	Modules []string `json:"modules"`
	Done    []string `json:"done,omitempty"`
}

// A report is the sum of the lines that the judge writes.
type report struct {
	// Used says that the tests have used the submission, and Finished that the suite has run to its end.
	Used, Finished bool
	// Invalid is a fault of the tests.
	Invalid string
	// Plan names the tests that are about to run.
	Plan  []string
	tests []testReport
}

type testReport struct {
	Case, Verdict, Text, Stdout string
	Notes                       []string
	Seconds                     float64
	// Disconnected says that the submission ended during it, and OwnExamples that it ran only the submission's
	// doctests.
	Disconnected, OwnExamples bool
}

func readReport(text []byte) (r report) {
	for line := range bytes.Lines(text) {
		var test testReport
		if json.Unmarshal(line, &r) == nil && json.Unmarshal(line, &test) == nil && test.Verdict != "" {
			r.tests = append(r.tests, test)
		}
	}
	return r
}

// A judgeRun is one run of tests against the submission.
type judgeRun struct {
	report
	// outcome is the submission's, by how the two programs ended.
	outcome result.Case
}

// runJudge runs the judge beside p, or without isolation in its place. What the judge prints follows what p does.
func (g *grader) runJudge(
	ctx context.Context, p Program, tests map[string][]byte, config judgeConfig, input caseData,
) (judgeRun, error) {
	config.Isolate, config.Modules = g.IsolateTests == nil || *g.IsolateTests, g.modules()
	p.Source, p.File, p.Part, p.Files, p.Collect = nil, "", "gb_submission", inFolder(workFolder, g.source.files), nil
	for _, name := range g.collect {
		p.Collect = append(p.Collect, workFolder+name)
	}
	judge := Program{Args: p.Args, Timeout: p.Timeout + reportTime, MaxOutput: p.MaxOutput}
	judge.Part, judge.Files, judge.Collect = "gb_judge", inFolder(testsFolder, tests), []string{reportFile}
	judge.Files[configFile] = plainjson.Must(config)
	if g.Code != nil {
		p.Files[codeFile] = []byte(*g.Code)
	}
	for name, content := range p.Files {
		if !config.Isolate || !isImportable(name) {
			judge.Files[name] = content
		}
	}

	var submission, judgeEnd Ended
	var err error
	messages := &tail.Buffer{}
	if config.Isolate {
		var stdout, stderr bytes.Buffer
		if judge.Stdout, judge.Stderr = &stdout, io.MultiWriter(&stderr, messages); input.size > 0 {
			judge.Stdin, judge.InputFile = input.reader(), true
		}
		submission, judgeEnd, err = g.runJoined(ctx, p, judge)
		_, _ = stdout.WriteTo(p.Stdout)
		_, _ = stderr.WriteTo(p.Stderr)
	} else {
		p.Part, p.Files, p.Collect = judge.Part, judge.Files, append(p.Collect, reportFile)
		submission, err = runAlone(ctx, g.host, p)
		judgeEnd = submission
	}
	run := judgeRun{report: readReport(judgeEnd.Collected[reportFile])}
	switch {
	case err != nil:
		return run, err
	case run.Invalid != "":
		return run, refusal.Invalid.Errorf("%s", inert.LineOf(run.Invalid, 2000))
	case config.Isolate && !run.Used && len(config.Done) == 0 && len(run.tests) == 0:
		return run, refusal.Invalid.Errorf("the tests ended before they used the submission (%s) %s",
			caseOf(judgeEnd).Summary(), inert.LineOf(messages.String(), 2000))
	}
	kept := map[string][]byte{}
	for name, content := range submission.Collected {
		if name, isWork := strings.CutPrefix(name, workFolder); isWork {
			kept[name] = content
		}
	}
	submission.Collected = kept
	run.outcome = g.submissionCase(submission)
	// What the submission hands the judge can use up the judge's time or memory too.
	run.outcome.Verdict = cmp.Or(submission.limit(), judgeEnd.limit(), run.outcome.Verdict)
	return run, nil
}

// runJoined runs the two with their channels joined.
func (g *grader) runJoined(ctx context.Context, submitted, judging Program) (_, _ Ended, err error) {
	submissionChannel := &channelEnd{conn: make(chan io.ReadWriteCloser, 1)}
	judgeChannel := &channelEnd{conn: make(chan io.ReadWriteCloser, 1)}
	go func() { join(<-submissionChannel.conn, <-judgeChannel.conn) }()
	submitted.Channel, judging.Channel = submissionChannel.offer, judgeChannel.offer
	submission := &side{Program: submitted, after: func(Ended) bool {
		submissionChannel.offer(nil)
		return false
	}}
	judge := &side{Program: judging, after: func(end Ended) bool {
		judgeChannel.offer(nil)
		return !end.exitedWith(0) || readReport(end.Collected[reportFile]).Invalid != ""
	}}
	err = runPair(ctx, g.host, submission, judge)
	return submission.end, judge.end, err
}

// runTest runs a case that has a test.
func (g *grader) runTest(
	ctx context.Context, p Program, test string, input caseData, checksOutput bool,
) (outcome result.Case, checked bool, err error) {
	tests := map[string][]byte{"test": []byte(test)}
	run, err := g.runJudge(ctx, p, tests, judgeConfig{ChecksOutput: checksOutput}, input)
	if err != nil {
		return outcome, false, err
	}
	reported := testReport{Verdict: result.CaseFailed, Notes: []string{unfinished}}
	if len(run.tests) > 0 {
		reported = run.tests[0]
	}
	_, _ = io.WriteString(p.Stderr, reported.Text)
	return reported.verdictFor(run.outcome), checksOutput || !reported.OwnExamples, nil
}

const unfinished = "the program exited before test had run to its end"

// verdictFor returns a test's result, given how the submission ended.
func (r testReport) verdictFor(c result.Case) result.Case {
	if c.Verdict == result.Passed && r.Verdict != result.Passed {
		if c.Verdict = result.Skipped; r.Verdict != result.Skipped {
			c.Verdict, c.ExitCode = result.CaseFailed, new(1)
		}
	}
	c.Notes = slices.Clone(c.Notes)
	for _, note := range r.Notes[:min(len(r.Notes), 10)] {
		if c.Verdict == result.CaseFailed {
			c.Notes = append(c.Notes, inert.LineOf(note, result.MaxNote))
		}
	}
	return c
}

// runSuite makes a case of each test. One that ends the submission, or hangs, costs the others nothing: they go on in
// new sandboxes.
func (g *grader) runSuite(ctx context.Context) (cases []scoredCase, err error) {
	leave, err := g.host.Admit(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	done := []string{}
	for restarts := 0; ; restarts++ {
		more, remaining, err := g.runSuiteOnce(ctx, done)
		if err != nil {
			return nil, err
		}
		for _, c := range more {
			cases, done = append(cases, c), append(done, c.Name)
		}
		if len(remaining) == 0 || g.StopOnFailure || restarts == maxRestarts {
			for _, name := range remaining {
				cases = append(cases, scoredCase{Case: result.Case{Name: name, Verdict: result.Skipped}, weight: 1})
			}
			break
		}
	}
	if !slices.ContainsFunc(cases, func(c scoredCase) bool { return c.weight > 0 }) {
		return nil, refusal.Invalid.Errorf("tests has no test that runs, so it checks nothing")
	}
	return cases, nil
}

func (g *grader) runSuiteOnce(ctx context.Context, done []string) (cases []scoredCase, remaining []string, err error) {
	capture := g.host.NewCapture()
	defer capture.Close()
	p := g.submissionProgram(nil, caseData{}, caseData{})
	p.Stdout, p.Stderr = capture.Stdout, capture.Stderr
	run, err := g.runJudge(ctx, p, g.tests, judgeConfig{Suite: true, Done: done}, caseData{})
	if err != nil {
		return nil, nil, err
	}
	if !run.Used && len(done) == 0 && len(run.tests) > 0 {
		return nil, nil, refusal.Invalid.Errorf("tests never uses the submission, so it checks nothing; " +
			"mind that a module in tests, or one of Python's, comes before the submission's of that name")
	}
	reported := map[string]bool{}
	for _, test := range run.tests {
		reported[test.Case] = true
	}
	remaining = slices.DeleteFunc(run.Plan, func(name string) bool { return reported[name] })
	last := len(run.tests) - 1
	endedMidTest := last < 0 || !run.tests[last].Disconnected && run.Plan != nil
	if !run.Finished && endedMidTest || run.Finished && len(remaining) > 0 {
		// The judge was killed, or left early. The first test that has no report takes the blame.
		blamed := testReport{Case: "tests", Verdict: result.CaseFailed, Notes: []string{unfinished}}
		if len(remaining) > 0 {
			blamed.Case, remaining = remaining[0], remaining[1:]
		}
		run.tests, last = append(run.tests, blamed), last+1
	}

	// The last test answers for how the submission ended, and has its usage and what it printed outside any test.
	budget := min(outputBudget/max(len(run.tests)+len(remaining)+len(done), 1), result.OutputBudget)
	for i, test := range run.tests {
		own := g.host.NewCapture()
		ending := result.Case{Verdict: result.Passed, ExitCode: new(0)}
		if i == last {
			own, ending = capture, run.outcome
		}
		_, _ = io.WriteString(own.Stdout, test.Stdout)
		_, _ = io.WriteString(own.Stderr, test.Text)
		c := scoredCase{Case: test.verdictFor(ending), checked: true}
		c.Name, c.DurationMs = test.Case, int64(test.Seconds*1000)
		c.Stdout, c.Stderr = own.Take(budget, true)
		if g.refineVerdict(&c.Case, test.Text); c.Verdict != result.Skipped {
			c.weight = 1
		}
		if cases = append(cases, c); i != last {
			own.Close()
		}
	}
	return cases, remaining, nil
}

// modules returns the names by which tests can import the submission.
func (g *grader) modules() []string {
	names := []string{}
	if g.Code != nil {
		names = append(names, strings.TrimSuffix(codeFile, ".py"))
	}
	for _, file := range g.source.sources() {
		top, _, _ := strings.Cut(strings.TrimSuffix(file, ".py"), "/")
		names = append(names, top)
	}
	return slices.Compact(names)
}

// isImportable agrees with gb_folder.py on what the judge never gets of the submission's.
func isImportable(name string) bool {
	return slices.Contains([]string{".py", ".pyc", ".so", ".pth"}, path.Ext(name))
}

func inFolder(folder string, files map[string][]byte) map[string][]byte {
	moved := map[string][]byte{}
	for name, content := range files {
		moved[folder+name] = content
	}
	return moved
}
