//go:build unix

package batch

import (
	"errors"
	"os"
	"syscall"
)

// lockedByAnother locks file until it is closed, if nobody else has. A file system without locks stops no batch.
func lockedByAnother(file *os.File) bool {
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// replace renames a file over old, whose lock is held until then.
func replace(old *os.File, from, to string) error {
	return errors.Join(os.Rename(from, to), old.Close())
}
