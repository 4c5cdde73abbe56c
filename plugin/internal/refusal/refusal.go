// Package refusal marks an error with the code under which a caller is told of it.
package refusal

import "fmt"

// A Code is the kind of a refusal.
type Code string

// The codes.
const (
	Invalid     Code = "invalid"     // The arguments are wrong.
	TooLarge    Code = "too_large"   // They are past a limit.
	NotFound    Code = "not_found"   // There is no such tool, job, run or file.
	Denied      Code = "denied"      // The policy or a person said no.
	Conflict    Code = "conflict"    // An undo would destroy later work.
	Asking      Code = "asking"      // A person is being asked, and the call will come again.
	Busy        Code = "busy"        // Too much is running; try again later.
	Cancelled   Code = "cancelled"   // The caller gave up before the program started.
	Unavailable Code = "unavailable" // The sandbox, a package or the audit log could not be had.
)

// An Error is an error with a code. Wrapping it keeps the code.
type Error struct {
	Code Code
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf formats an error that has this code.
func (c Code) Errorf(format string, args ...any) error { return &Error{c, fmt.Errorf(format, args...)} }

// Wrap gives err this code. It returns nil for nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{c, err}
}
