package arguments

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxFaults bounds the faults that one refusal names.
	maxFaults = 10
	// allArguments is what a fault calls all the arguments together.
	allArguments = "the arguments"
)

// ErrTooMany is among the faults when something is past its limit.
var ErrTooMany = errors.New("is over the limit")

// Faults gathers what is wrong with some input. The zero value has none.
type Faults struct{ all faultList }

// Add records one fault.
func (f *Faults) Add(format string, args ...any) { f.all = append(f.all, fmt.Errorf(format, args...)) }

// Explains reports whether a fault explains why an argument has no value, so that a tool need not call it missing too.
func (f *Faults) Explains(name string) bool {
	return slices.ContainsFunc(f.all, func(fault error) bool {
		subject, _, _ := strings.Cut(fault.Error(), " ")
		return subject == name || strings.HasPrefix(fault.Error(), allArguments) || errors.Is(fault, ErrTooMany)
	})
}

// Err returns the first few faults as one error, or nil if there are none.
func (f *Faults) Err() error {
	if f.all == nil {
		return nil
	}
	return f.all
}

// A faultList wraps all of its faults, and names the first few on one line.
type faultList []error

func (l faultList) Unwrap() []error { return l }
func (l faultList) Error() string {
	return strings.ReplaceAll(errors.Join(l[:min(len(l), maxFaults)]...).Error(), "\n", "; ")
}
