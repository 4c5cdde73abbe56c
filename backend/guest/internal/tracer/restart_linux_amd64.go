package tracer

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
)

const canRestart = true

// restartIfAsked is the kernel's ERESTARTSYS: the call is made again only if the handler has SA_RESTART.
const restartIfAsked = 512

// restartIfStopped is for a process that is about to be given a signal.
func restartIfStopped(pid int) {
	var r unix.PtraceRegs
	if unix.PtraceGetRegs(pid, &r) != nil || int64(r.Rax) != -restartIfAsked || !trap.Stops(int(r.Orig_rax)) {
		return
	}
	switch r.Orig_rax {
	case unix.SYS_OPEN, unix.SYS_CREAT:
		if isFIFO(pid, unix.AT_FDCWD, r.Rdi) {
			return
		}
	case unix.SYS_OPENAT, unix.SYS_OPENAT2:
		if isFIFO(pid, int32(r.Rdi), r.Rsi) {
			return
		}
	}
	r.Rax = -restartAlways & (1<<64 - 1)
	_ = unix.PtraceSetRegs(pid, &r)
}

// isFIFO tells the one kind of open that waits outside too, and that a signal is meant to interrupt.
func isFIFO(pid int, folder int32, address uint64) bool {
	path, _ := (&trap.Call{Pid: pid}).String(address)
	start := fmt.Sprint("fd/", folder)
	if filepath.IsAbs(path) {
		start = "root"
	} else if folder == unix.AT_FDCWD {
		start = "cwd"
	}
	var stat unix.Stat_t
	err := unix.Stat(fmt.Sprintf("/proc/%d/%s/%s", pid, start, path), &stat)
	return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO
}
