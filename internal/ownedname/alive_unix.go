//go:build unix

package ownedname

import (
	"errors"
	"syscall"
)

func alive(pid int) bool {
	return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
