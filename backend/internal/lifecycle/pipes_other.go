//go:build !linux

package lifecycle

import (
	"errors"
	"os"
)

// SocketPair is for Linux alone.
func SocketPair() (ours, theirs *os.File, err error) { return nil, nil, errors.ErrUnsupported }
