package arguments

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
)

const (
	// maxFaults bounds the faults that one refusal names.
	maxFaults = 10
	// whole is what a fault calls all the arguments together.
	whole = "the arguments"
)

// ErrTooMany is among the faults when something is past its limit.
var ErrTooMany = errors.New("is over the limit")

// Faults gathers what is wrong with some input. The zero value has none.
type Faults struct{ all *multierror.Error }

// Add records one fault.
func (f *Faults) Add(format string, args ...any) {
	f.all = multierror.Append(f.all, fmt.Errorf(format, args...))
}

// Spoiled reports whether a fault explains why an argument has no value, so that a tool need not call it missing too.
func (f *Faults) Spoiled(name string) bool {
	return slices.ContainsFunc(f.all.WrappedErrors(), func(fault error) bool {
		subject, _, _ := strings.Cut(fault.Error(), " ")
		return subject == name || strings.HasPrefix(fault.Error(), whole) || errors.Is(fault, ErrTooMany)
	})
}

// Err returns the first few faults as one error, or nil if there are none.
func (f *Faults) Err() error {
	if f.all == nil {
		return nil
	}
	f.all.ErrorFormat = func(faults []error) string {
		named := errors.Join(faults[:min(len(faults), maxFaults)]...)
		return strings.ReplaceAll(named.Error(), "\n", "; ")
	}
	return f.all
}
