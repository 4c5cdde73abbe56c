package trap

import (
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// linger returns how long Serve waits in the kernel for one more call before it leaves the waiting to Go's poller.
// Only a thread that waits on the listener itself is switched to directly, and a program that has made many calls is
// likely to make more.
func linger(calls int) time.Duration {
	return min(200*time.Microsecond+time.Duration(calls)*5*time.Microsecond, timeSlice)
}

// timeSlice is how long a burst of calls keeps the guest's other goroutines waiting.
const timeSlice = 2 * time.Millisecond

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id        uint64
	pid, _    uint32
	number, _ int32
	_         uint64
	arguments [6]uint64
}

// Serve passes each stopped call to handle, one at a time. Once no process is under the filter any more, it closes
// listener and returns. It holds no thread while it waits.
func Serve(listener int, handle func(*Call)) {
	// It only makes it faster, and needs Linux 6.6.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	file := os.NewFile(uintptr(listener), "seccomp")
	defer file.Close()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	// If Go's poller watched the listener itself, every call of a burst would wake its thread for nothing. It watches
	// an epoll instance instead, which tells of one call and is then silent until it is armed again.
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(epoll, true)
	pollable := os.NewFile(uintptr(epoll), "epoll")
	defer pollable.Close()
	waiter, err := pollable.SyscallConn()
	if err != nil {
		return
	}
	operation, calls := unix.EPOLL_CTL_ADD, 0
	_ = waiter.Read(func(uintptr) (ended bool) {
		_, _ = unix.EpollWait(epoll, make([]unix.EpollEvent, 1), 0)
		events := poll(listener, 0)
		for yielded := time.Now(); events&unix.POLLIN != 0; events = poll(listener, linger(calls)) {
			if call := receive(conn); call != nil {
				calls++
				handle(call)
			}
			if time.Since(yielded) > timeSlice {
				runtime.Gosched()
				yielded = time.Now()
			}
		}
		err := unix.EpollCtl(epoll, operation, listener, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
		operation = unix.EPOLL_CTL_MOD
		return events != 0 || err != nil
	})
}

func poll(fd int, wait time.Duration) (events int16) {
	for {
		request, timeout := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.NsecToTimespec(int64(wait))
		_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL,
			uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
		if errno != unix.EINTR && request.Revents != unix.POLLERR {
			return request.Revents
		}
	}
}

// receive returns nil if the call was interrupted meanwhile.
func receive(listener syscall.RawConn) *Call {
	var n notification
	call := &Call{listener: listener}
	if _, err := call.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err != nil {
		return nil
	}
	call.id, call.Pid, call.Number, call.Args = n.id, int(n.pid), int(n.number), n.arguments
	return call
}
