//go:build !linux

package lifecycle

import (
	"errors"
	"os"
)

// socketPair is for Linux alone.
func socketPair() (ours, theirs *os.File, err error) { return nil, nil, errors.ErrUnsupported }
