//go:build !linux

package splice

import (
	"io"
	"os"
)

func hasUnsent(io.Closer) bool { return false }

// HasUnread reports whether conn is a socket from which more than its end is still to be read. Only Linux tells.
func HasUnread(io.Closer) bool { return false }

// Move leaves everything to an ordinary copy.
func Move(_, _ *os.File) bool { return false }
