package result

import (
	"fmt"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// The verdicts.
const (
	Passed         = "passed"
	WrongOutput    = "wrong_output"
	CaseFailed     = "failed"
	TimeLimitHit   = "time_limit"
	MemoryLimitHit = "memory_limit"
	OutputLimitHit = "output_limit"
	CompileError   = "compile_error"
	Skipped        = "skipped"
)

const (
	maxCasesInText  = 10
	maxStderrInText = 2000
)

// A Grade is the result of grade.
type Grade struct {
	// Verdict is the first case's that is neither passed nor skipped.
	Verdict string `json:"verdict"`
	Passed  int    `json:"passed"`
	Total   int    `json:"total"`
	// Score is the passed share of the cases' weight, from 0 to 1.
	Score float64 `json:"score"`
	// ExitStatusOnly says that there was no test, checker or expected output to check.
	ExitStatusOnly bool   `json:"exitStatusOnly,omitempty"`
	Cases          []Case `json:"cases"`
	RunID          string `json:"runId"`
	// Compile is what the compiler said, and Compiler how it ended, if there was one.
	Compile  string `json:"compile,omitempty"`
	Compiler *Case  `json:"-"`
	// Usage adds up the cases' processor time, and has the highest of their peaks.
	Usage   Usage   `json:"usage"`
	Sandbox Sandbox `json:"sandbox"`
}

// A Case is how a submission did on one case. One that was skipped has neither ExitCode nor Signal.
type Case struct {
	Name string `json:"name"`

	Verdict string `json:"verdict" enum:"passed,wrong_output,failed,time_limit,memory_limit,output_limit,compile_error,skipped"` //nolint:lll // a tag cannot be split

	ExitCode   *int    `json:"exitCode"`
	Signal     *string `json:"signal"`
	Stdout     Output  `json:"stdout"`
	Stderr     Output  `json:"stderr"`
	Usage      Usage   `json:"usage"`
	DurationMs int64   `json:"durationMs"`
	// Difference says where the output first differs from what was expected.
	Difference string          `json:"difference,omitempty"`
	Files      map[string]File `json:"files,omitempty"`
	Denials    []Denial        `json:"denials,omitempty"`
	Notes      []string        `json:"notes,omitempty"`
}

// A File is one that was collected.
type File struct {
	Content []byte `json:"base64"`
}

// NewGrade sums cases up.
func NewGrade(cases []Case, sandbox Sandbox) *Grade {
	g := &Grade{Verdict: Passed, Total: len(cases), Cases: cases, Sandbox: sandbox}
	for _, c := range cases {
		if c.Verdict == Passed {
			g.Passed++
		} else if g.Verdict == Passed && c.Verdict != Skipped {
			g.Verdict = c.Verdict
		}
		g.Usage.CPUMs += c.Usage.CPUMs
		g.Usage.PeakMemoryBytes = max(g.Usage.PeakMemoryBytes, c.Usage.PeakMemoryBytes)
		g.Sandbox.Denied = g.Sandbox.Denied || len(c.Denials) > 0
	}
	return g
}

// Text gives a model the verdict, and what went wrong in the first few cases that did not pass.
func (g *Grade) Text() string {
	text := fmt.Sprintf("%s: %d of %d cases passed", g.Verdict, g.Passed, g.Total)
	if g.Verdict == Passed && len(g.Cases) > 0 {
		for _, note := range g.Cases[0].Notes {
			text = appendLines(text, Marker("%s", note))
		}
	}
	if g.Verdict == CompileError {
		return appendLines(text, g.Compile)
	}
	shown := 0
	for _, c := range g.Cases {
		if c.Verdict == Passed || c.Verdict == Skipped {
			continue
		}
		if shown++; shown > maxCasesInText {
			return appendLines(text, Marker("the other cases are only in the structured result"))
		}
		text = appendLines(text, Marker("case %s: %s", inert.LineOf(c.Name, 100), c.Summary()))
		if stderr := c.Stderr.Text; stderr != "" {
			text = appendLines(text, strings.ToValidUTF8(stderr[max(0, len(stderr)-maxStderrInText):], ""))
		}
	}
	return text
}

// Summary gives the verdict and its cause in one line.
func (c Case) Summary() string {
	parts := []string{c.Verdict}
	switch {
	case c.Difference != "":
		parts = append(parts, c.Difference)
	case c.Verdict == CaseFailed && c.Signal != nil:
		parts = append(parts, "killed by signal: "+*c.Signal)
	case c.Verdict == CaseFailed && c.ExitCode != nil && *c.ExitCode != 0:
		parts = append(parts, fmt.Sprintf("exit code: %d", *c.ExitCode))
	}
	return strings.Join(append(parts, c.Notes...), "; ")
}
