package batch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
)

// An answer is one line of the output. It has either a Result or an Error.
type answer struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *failure        `json:"error,omitempty"`
	// value is what Result encodes.
	value any
}

type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// finished reports whether an answer that came during an interrupt is not the interrupt's doing.
func (a answer) finished() bool {
	switch value := a.value.(type) {
	case *plugin.Run:
		return !value.Aborted
	case *plugin.HTTPResult:
		return value.OK
	}
	return a.Error == nil
}

// An Outcome is an answer as a report tells it.
type Outcome struct {
	// ID is the line's, as text.
	ID string
	// Verdict is set for a line of grade.
	Verdict string
	// Error is set if glovebox refused the line or failed at it. Otherwise there is at least one check.
	Error  string
	checks []check
}

// A check is one run or request, or one case of a submission.
type check struct {
	name string
	// problem is empty if it passed.
	problem, kind  string
	skipped        bool
	stdout, stderr string
	milliseconds   int64
}

// Failed reports whether a program, a request or a submission did not succeed.
func (o Outcome) Failed() bool {
	return slices.ContainsFunc(o.checks, func(c check) bool { return c.problem != "" })
}

func (a answer) outcome() Outcome {
	o := Outcome{ID: string(a.ID)}
	_ = json.Unmarshal(a.ID, &o.ID) // An id that is no string stays as it was written.
	switch value := a.value.(type) {
	case *plugin.Run:
		o.checks = []check{{
			name: "run", problem: runProblem(value), kind: "failed",
			stdout: value.Stdout.Marked(), stderr: value.Stderr.Marked(), milliseconds: value.DurationMs,
		}}
	case *plugin.HTTPResult:
		if value.OK {
			o.checks = []check{{name: "request", milliseconds: value.DurationMs}}
		} else {
			o.checks = []check{{name: "request", problem: value.Error.Message, kind: value.Error.Code}}
		}
	case *plugin.Grade:
		o.Verdict = value.Verdict
		for _, c := range value.Cases {
			next := check{
				name: c.Name, kind: c.Verdict, skipped: c.Verdict == "skipped",
				stdout: c.Stdout.Marked(), stderr: c.Stderr.Marked(), milliseconds: c.DurationMs,
			}
			if c.Verdict != "passed" && !next.skipped {
				next.problem = c.Summary()
			}
			o.checks = append(o.checks, next)
		}
	default:
		o.Error = a.Error.Message
	}
	return o
}

func runProblem(run *plugin.Run) string {
	switch {
	case run.TimedOut:
		return fmt.Sprintf("timed out after %dms", run.TimeoutMs)
	case run.Limit != "":
		return "it passed the " + run.Limit + " limit"
	case run.Signal != nil:
		return "killed by signal: " + *run.Signal
	case *run.ExitCode != 0:
		return fmt.Sprintf("exit code: %d", *run.ExitCode)
	}
	return ""
}

// A Summary counts outcomes. The zero value is ready for use.
type Summary struct {
	Succeeded, Failed, Errors int
	// FirstError is the message of the first outcome that Errors counts.
	FirstError string
	verdicts   map[string]int
}

// Add counts one outcome.
func (s *Summary) Add(o Outcome) {
	switch {
	case o.Error != "":
		s.Errors++
		s.FirstError = cmp.Or(s.FirstError, o.Error)
	case o.Failed():
		s.Failed++
	default:
		s.Succeeded++
	}
	if o.Verdict != "" {
		if s.verdicts == nil {
			s.verdicts = map[string]int{}
		}
		s.verdicts[o.Verdict]++
	}
}

// Lines returns how many outcomes there have been.
func (s *Summary) Lines() int { return s.Succeeded + s.Failed + s.Errors }

func (s *Summary) String() string {
	noun := "lines"
	if s.Lines() == 1 {
		noun = "line"
	}
	text := fmt.Sprintf("%d %s: %d succeeded, %d ran and failed, %d got an error from glovebox",
		s.Lines(), noun, s.Succeeded, s.Failed, s.Errors)
	var counts []string
	for _, verdict := range slices.Sorted(maps.Keys(s.verdicts)) {
		counts = append(counts, fmt.Sprintf("%d %s", s.verdicts[verdict], verdict))
	}
	if len(counts) > 0 {
		text += " (verdicts: " + strings.Join(counts, ", ") + ")"
	}
	return text
}
