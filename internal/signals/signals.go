// Package signals converts between the names and the numbers of signals.
package signals

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Signals by number from 1. A container is Linux whatever the host is.
const (
	linuxSignals = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP " +
		"TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
	darwinSignals = "HUP INT QUIT ILL TRAP ABRT EMT FPE KILL BUS SEGV SYS PIPE ALRM TERM URG STOP TSTP CONT CHLD " +
		"TTIN TTOU IO XCPU XFSZ VTALRM PROF WINCH INFO USR1 USR2"
)

func table(onHost bool) []string {
	if onHost && runtime.GOOS == "darwin" {
		return strings.Fields(darwinSignals)
	}
	return strings.Fields(linuxSignals)
}

// Name names a signal that a program got, on the host or in a container.
func Name(number int, onHost bool) string {
	if names := table(onHost); number <= len(names) {
		return "SIG" + names[number-1]
	}
	return fmt.Sprintf("SIG%d", number)
}

// Number returns the host's number for a name from Name.
func Number(name string) int {
	name = strings.TrimPrefix(name, "SIG")
	if number, err := strconv.Atoi(name); err == nil {
		return number
	}
	return slices.Index(table(true), name) + 1
}
