//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// refuseToSuspend makes Ctrl-Z harmless. It would stop glovebox, which keeps the deadlines, and not the sandboxes.
func refuseToSuspend() {
	suspensions := make(chan os.Signal, 1)
	signal.Notify(suspensions, syscall.SIGTSTP)
	go func() {
		for range suspensions {
			note("a sandbox cannot be suspended; Ctrl-C ends it")
		}
	}()
}
