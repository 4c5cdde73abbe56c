package ownedname

import (
	"errors"
	"os"
)

func alive(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return errors.Is(err, os.ErrPermission)
	}
	_ = p.Release()
	return true
}
