package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// A Result is a tool's answer. A program that failed is still a Result.
type Result struct {
	// JSON is the result object.
	JSON json.RawMessage
	// Text is the same for a model, in under 48,000 bytes.
	Text string
	// Markers are the bracketed lines with which a program's Text ends.
	Markers []string
	// Figures are the paths of the PNG files that the result names.
	Figures []string
	// Value is what JSON encodes: a pointer to the tool's type, such as *Run.
	Value any
}

// The types of [Result.Value]. Their fields are those of the JSON, which docs/tools.md describes.
type (
	// Run is the result of python and exec.
	Run = result.Run
	// JobStarted is their result with run_in_background.
	JobStarted = result.JobStarted
	// HTTPResult is the result of http_request.
	HTTPResult = fetch.Result
	// JobList is the result of job_list.
	JobList = result.JobList
	// JobOutput is the result of job_output.
	JobOutput = result.JobOutput
	// Job is the result of job_kill.
	Job = result.Job
)

// An Event is one line of the audit log. Its fields are those that docs/audit.md describes.
type Event = audit.Line

func newResult(value any, text string, markers ...string) *Result {
	return &Result{JSON: plainjson.Must(value), Text: text, Markers: markers, Value: value}
}

// An Error means that glovebox refused a call or failed at it.
type Error struct {
	// Code is one of:
	//
	//	invalid      the arguments are wrong
	//	too_large    they are past a limit
	//	not_found    there is no such tool, job, run or file
	//	denied       the policy or a person said no
	//	conflict     an undo would destroy later work
	//	asking       Approve returned ErrAsking
	//	busy         too much is running; try again later
	//	cancelled    the caller gave up before the program started
	//	unavailable  the sandbox, a package or the audit log could not be had
	Code string
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// failed ends the record of a call that got no result, and returns the error for its caller.
func failed(ctx context.Context, record *audit.Record, err error) *Error {
	code := refusal.Unavailable
	if errors.Is(err, ErrAsking) {
		code = refusal.Asking
	} else if ours, ok := errors.AsType[*refusal.Error](err); ok {
		code = ours.Code
	} else if callers, ok := errors.AsType[*Error](err); ok {
		code = refusal.Code(callers.Code) // Admit refused.
	} else if ctx.Err() != nil {
		code, err = refusal.Cancelled, fmt.Errorf("the call was cancelled: %w", ctx.Err())
	}
	record.Fail(code)
	return &Error{string(code), err}
}
