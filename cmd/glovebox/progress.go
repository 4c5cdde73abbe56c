package main

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// showProgress keeps a count on one line of stderr, if that is a terminal. It shows nothing if the results go to a
// terminal too, and so show the progress themselves. total returns about how many lines there are, or zero.
func showProgress(total func() int64, out *os.File) (advance func(failed bool), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) || term.IsTerminal(int(out.Fd())) {
		return func(bool) {}, func() {}
	}
	outOf := ""
	if lines := total(); lines > 0 {
		outOf = fmt.Sprintf(" of %d", lines)
	}
	var done, failed atomic.Int64
	finished := make(chan struct{})
	go func() {
		for ticks := time.Tick(150 * time.Millisecond); ; {
			text := fmt.Sprintf("%d%s lines, %d failed", done.Load(), outOf, failed.Load())
			fmt.Fprint(os.Stderr, "\r", text)
			select {
			case <-ticks:
			case <-finished:
				fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", len(text+"^C")), "\r") // The terminal echoes Ctrl-C.
				close(finished)
				return
			}
		}
	}()
	advance = func(hasFailed bool) {
		if done.Add(1); hasFailed {
			failed.Add(1)
		}
	}
	return advance, func() {
		finished <- struct{}{}
		<-finished
	}
}
