package batch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
)

// An answer is one line of the output. It has either a Result or an Error.
type answer struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *failure        `json:"error,omitempty"`
	Task   json.RawMessage `json:"task,omitempty"`
	// Digest is that of the call, by which a resumed batch tells that it has changed.
	Digest string `json:"digest,omitempty"`
	// value is what Result encodes.
	value any
}

type failure struct {
	Code    plugin.Code `json:"code"`
	Message string      `json:"message"`
	// cause is the message without the line's number.
	cause string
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
	// ID and Task are the line's, as text.
	ID, Task string
	// Score is from 0 to 1.
	Score float64
	// Verdict is set for a line of grade.
	Verdict string
	// Error is set if glovebox refused the line or failed at it. Otherwise there is at least one check.
	Error  string
	checks []check

	exitStatusOnly bool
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

// Status returns the verdict, or a word in its place.
func (o Outcome) Status() string {
	switch {
	case o.Error != "":
		return "error"
	case o.Failed():
		return cmp.Or(o.Verdict, "failed")
	}
	return "passed"
}

// Count returns how many checks passed, and how many there are.
func (o Outcome) Count() (passed, total int) {
	for _, c := range o.checks {
		if c.problem == "" && !c.skipped {
			passed++
		}
	}
	return passed, len(o.checks)
}

// Detail says what went wrong first.
func (o Outcome) Detail() string {
	for _, c := range o.checks {
		if c.problem != "" {
			return c.name + ": " + c.problem + c.likelyCause()
		}
	}
	return o.Error
}

// Brief returns the outcome without most of its output, for keeping.
func (o Outcome) Brief() Outcome {
	o.checks = slices.Clone(o.checks)
	for i, c := range o.checks {
		o.checks[i].stdout, o.checks[i].stderr = "", strings.Clone(strings.TrimPrefix(c.likelyCause(), "; "))
	}
	return o
}

// likelyCause returns the line of stderr that is most likely to name the cause: a compiler's first error, or a
// program's last.
func (c check) likelyCause() string {
	if strings.TrimSpace(c.stderr) == "" || c.kind == "wrong_output" {
		return ""
	}
	lines := strings.Split(strings.TrimSpace(c.stderr), "\n")
	if c.kind != "compile_error" {
		slices.Reverse(lines)
	}
	isError := regexp.MustCompile(`(?i)error|exception|panic`).MatchString
	return "; " + lines[max(slices.IndexFunc(lines, isError), 0)]
}

// asString returns a JSON string's text, and any other value as it was written.
func asString(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func (a answer) outcome() Outcome {
	o := Outcome{ID: asString(a.ID), Task: asString(a.Task)}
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
		o.Verdict, o.Score, o.exitStatusOnly = value.Verdict, value.Score, value.ExitStatusOnly
		for _, c := range value.Cases {
			next := check{
				name: c.Name, kind: c.Verdict, skipped: c.Verdict == "skipped",
				stdout: c.Stdout.Marked(), stderr: c.Stderr.Marked(), milliseconds: c.DurationMs,
			}
			if c.Verdict != "passed" && !next.skipped {
				next.problem = c.Summary()
			}
			if c.Verdict == "compile_error" && len(o.checks) == 0 {
				next.stderr = value.Compile
			}
			o.checks = append(o.checks, next)
		}
	default:
		o.Error = a.Error.Message
	}
	if o.Status() == "passed" {
		o.Score = 1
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
