package batch

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

// lockedByAnother locks file until it is closed, if nobody else has. The locked byte lies past any content, since
// Windows would keep readers from it.
func lockedByAnother(file *os.File) bool {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	return errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}

// replace renames a file over old, which Windows allows only once old is closed.
func replace(old *os.File, from, to string) error {
	return errors.Join(old.Close(), os.Rename(from, to))
}
