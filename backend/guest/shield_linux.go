package guest

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// shield puts the guest out of its programs' reach, and them within its own.
func shield() error {
	// No other process of this user may then trace it, read its memory or open its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("the guest cannot shield itself: %w", err)
	}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // A backend or a template has left us some.
	setSignals()
	if os.Getenv(protocol.SealEnv) != "" {
		return seal()
	}
	return nil
}

// A sigaction is the kernel's, on amd64 and arm64.
type sigaction struct{ handler, flags, restorer, mask uint64 }

func changeAction(number syscall.Signal, action, old *sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), unsafe.Sizeof(action.mask), 0, 0)
}

// setSignals keeps signals from ending the guest, and undoes what it inherited from a parent such as nohup.
func setSignals() {
	const ignore, restart, lastStandard = 1, 0x10000000, 31
	// The kernel gives the first process of a namespace only the signals that it handles. gVisor, which says that it
	// is Linux 4.4, does not.
	immune := os.Getpid() == 1 && kernel.AtLeast(4, 5)
	for number := syscall.Signal(1); number <= dumpStackSignal; number++ {
		var action sigaction
		changeAction(number, nil, &action)
		switch {
		case number == tracer.WakeSignal:
			action.flags &^= restart
			changeAction(number, &action, nil)
		case number == unix.SIGURG || number == lastStandard+1 || number == lastStandard+2:
			// Go's scheduler and the C library's threads need these.
		case immune || action.handler == ignore || number == unix.SIGCHLD:
			changeAction(number, &sigaction{}, nil)
		}
	}
	if !immune {
		signal.Notify(make(chan os.Signal, 1), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	}
}

// addFilter puts every thread under a seccomp filter.
func addFilter(code []byte) error {
	program := unix.SockFprog{
		Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0])),
	}
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program))); thread != 0 {
		return fmt.Errorf("the seccomp filter was refused: %w", errno)
	}
	return nil
}

// seal takes the network away from a sandbox that has a real interface, as a Pod does.
func seal() error {
	if err := addFilter(filter.Sealed()); err != nil {
		return fmt.Errorf("cannot close the network: %w", err)
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		if _, err := unix.Socket(family, unix.SOCK_STREAM, 0); !errors.Is(err, unix.EPERM) {
			return errors.New("cannot close the network: this runtime accepts a seccomp filter but ignores it")
		}
	}
	return nil
}

// reserveThreads makes the guest's threads before a program can use up the limit on processes. Go keeps idle threads,
// and aborts if it cannot make one that it needs.
func reserveThreads(count int) {
	var holding sync.WaitGroup
	release := make(chan struct{})
	defer close(release)
	for range count {
		// The folder has a link for each thread, besides the usual two.
		var tasks unix.Stat_t
		if unix.Stat("/proc/self/task", &tasks) != nil || int(tasks.Nlink)-2 >= count {
			return
		}
		holding.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			<-release
		}()
		holding.Wait()
	}
}
