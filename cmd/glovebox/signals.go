package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// endingSignals lists the signals that ask us to end.
func endingSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // nohup
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// interruptible returns a context that the first of the endingSignals ends, with the exit status as its cause. After a
// second one, clean-up has only cleanUpTime more, and what is left of the sandboxes then ends by itself.
func interruptible() context.Context {
	const cleanUpTime = 3 * time.Second
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, endingSignals()...)
	go func() {
		status := 128 + int((<-signals).(syscall.Signal))
		cancel(exitStatus(status))
		<-signals
		time.Sleep(cleanUpTime)
		os.Exit(status)
	}()
	return ctx
}

// forwardSignals returns the signals that come while running is true. An earlier one ends the context.
func forwardSignals(running *atomic.Bool) (context.Context, <-chan int) {
	ctx, cancel := context.WithCancelCause(context.Background())
	received, forwarded := make(chan os.Signal, 8), make(chan int, 8)
	signal.Notify(received, append(endingSignals(), programSignals()...)...)
	go func() {
		for sig := range received {
			if number := int(sig.(syscall.Signal)); running.Load() {
				forwarded <- number
			} else {
				cancel(exitStatus(128 + number))
			}
		}
	}()
	return ctx, forwarded
}
