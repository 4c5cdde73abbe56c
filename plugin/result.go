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

// A Result is any tool's answer. Its Value is a pointer to the tool's type, such as *Run.
type Result = Answer[any]

// An Answer is what a tool returns. A program that failed still has one.
type Answer[T any] struct {
	Value T
	// JSON is the result object, which encodes Value.
	JSON json.RawMessage
	// Text is the same for a model, in under 48,000 bytes.
	Text string
	// Markers are the bracketed lines with which a program's Text ends.
	Markers []string
	// Figures are the paths of the PNG files that the result names.
	Figures []string
}

// The types of [Answer.Value]. Their fields are those of the JSON, which docs/tools.md describes.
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

// The fields of these types are those that docs/audit.md describes.
type (
	// An Event is one line of the audit log.
	Event = audit.Line
	// An Outcome is how an Event's call ended.
	Outcome = audit.Outcome
)

func newResult(value any, text string, markers ...string) *Result {
	return &Result{JSON: plainjson.Must(value), Text: text, Markers: markers, Value: value}
}

// An Error means that glovebox refused a call or failed at it. Its Code is one of those in docs/tools.md.
type Error = refusal.Error

// A Code is the kind of an Error.
type Code = refusal.Code

// The codes that front ends give too, or act on.
const (
	Invalid     = refusal.Invalid
	TooLarge    = refusal.TooLarge
	NotFound    = refusal.NotFound
	Denied      = refusal.Denied
	Busy        = refusal.Busy
	Cancelled   = refusal.Cancelled
	Unavailable = refusal.Unavailable
)

// failed ends the record of a call that got no result, and returns the error for its caller.
func failed(ctx context.Context, record *audit.Record, err error) *Error {
	code := refusal.Unavailable
	if errors.Is(err, ErrAsking) {
		code = refusal.Asking
	} else if ours, ok := errors.AsType[*Error](err); ok {
		code = ours.Code
	} else if ctx.Err() != nil {
		code, err = refusal.Cancelled, fmt.Errorf("the call was cancelled: %w", ctx.Err())
	}
	record.Fail(code)
	return &Error{Code: code, Err: err}
}
