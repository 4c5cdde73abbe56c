// Package refusal marks an error with the code under which a caller is told of it. plugin.Error lists the codes.
package refusal

import "fmt"

// A Code is the kind of a refusal.
type Code string

// The codes.
const (
	Invalid     Code = "invalid"
	TooLarge    Code = "too_large"
	NotFound    Code = "not_found"
	Denied      Code = "denied"
	Conflict    Code = "conflict"
	Asking      Code = "asking"
	Busy        Code = "busy"
	Cancelled   Code = "cancelled"
	Unavailable Code = "unavailable"
)

// An Error is an error with a code. Wrapping it keeps the code.
type Error struct {
	Code Code
	error
}

func (e *Error) Unwrap() error { return e.error }

// Errorf formats an error that has this code.
func (c Code) Errorf(format string, args ...any) error { return &Error{c, fmt.Errorf(format, args...)} }

// Wrap gives err this code. It returns nil for nil.
func (c Code) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{c, err}
}
