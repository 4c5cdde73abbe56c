package trap

import (
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// linger is how long Serve waits in the kernel for one more call before it leaves the waiting to Go's poller.
// Calls come in bursts, and only a thread that waits on the listener itself is switched to directly.
const linger = 200 * time.Microsecond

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
	// Both only make it faster, and the first needs Linux 6.6.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	_ = unix.SetNonblock(listener, true)
	file := os.NewFile(uintptr(listener), "seccomp")
	defer file.Close()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	serve := func(uintptr) (ended bool) {
		for wait := time.Duration(0); ; wait = linger {
			events := poll(listener, wait)
			if events&unix.POLLIN == 0 {
				return events != 0
			}
			if call := receive(conn); call != nil {
				handle(call)
			}
			runtime.Gosched()
		}
	}
	// Go's poller reports an error if all that it saw was POLLERR, which a listener gives when a signal interrupts it.
	for conn.Read(serve) != nil && !serve(0) {
		time.Sleep(time.Millisecond)
	}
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
