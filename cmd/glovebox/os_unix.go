//go:build unix

package main

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// ignoreSuspend makes Ctrl-Z harmless. It would stop glovebox, which keeps the deadlines, and not the sandboxes.
func ignoreSuspend() {
	suspensions := make(chan os.Signal, 1)
	signal.Notify(suspensions, syscall.SIGTSTP)
	go func() {
		for range suspensions {
			note("a sandbox cannot be suspended; Ctrl-C ends it")
		}
	}()
}

// programSignals lists the signals that mean something only to a program. The sandbox is Linux, where the last two
// have other numbers than elsewhere.
func programSignals() []os.Signal {
	if runtime.GOOS != "linux" {
		return []os.Signal{syscall.SIGQUIT}
	}
	return []os.Signal{syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
}

func windowChanges() <-chan os.Signal {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	return changes
}

// inBackground reports whether stdin is our terminal, and another job has it.
func inBackground() bool {
	foreground, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && foreground != syscall.Getpgrp()
}

// inputIsWaiting reports whether stdin has bytes to read, and reads none.
func inputIsWaiting() bool {
	fionread := uint(0x4004667f) // No package defines it for every system.
	if runtime.GOOS == "linux" {
		fionread = 0x541b
	}
	count, err := unix.IoctlGetInt(syscall.Stdin, fionread)
	return err == nil && count > 0
}
