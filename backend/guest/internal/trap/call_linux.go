package trap

import (
	"bytes"
	"errors"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Call is a system call that waits for one answer: Continue, Fail, Return or ReturnFD. Any goroutine may give it,
// at any time. An answer fails with ENOENT if the call waits no longer.
type Call struct {
	// Pid is the thread that made the call.
	Pid    int
	Number int
	Args   [6]uint64

	listener syscall.RawConn
	id       uint64
}

// Waiting reports whether the call still waits. If so, Pid has meant the same thread ever since it was made.
func (c *Call) Waiting() bool {
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err == nil
}

// Continue has the kernel make the call.
func (c *Call) Continue() error { return c.respond(0, 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE) }

// Fail ends the call with an error.
func (c *Call) Fail(errno unix.Errno) error { return c.respond(0, errno, 0) }

// Return ends the call with a result.
func (c *Call) Return(value int64) error { return c.respond(value, 0, 0) }

// ReturnFD ends the call with a copy of fd as its result. If the process can take none, the call fails.
func (c *Call) ReturnFD(fd int, cloexec bool) error {
	_, err := c.addFD(unix.SECCOMP_ADDFD_FLAG_SEND, 0, fd, cloexec)
	if errors.Is(err, unix.EINVAL) { // Before Linux 5.14 it takes two steps.
		var number int
		if number, err = c.addFD(0, 0, fd, cloexec); err == nil {
			return c.Return(int64(number))
		}
	}
	if errno, failed := err.(unix.Errno); failed { //nolint:errorlint // ioctl wraps nothing.
		return c.Fail(errno)
	}
	return nil
}

// ReplaceFD makes the process's descriptor number a copy of fd. The call goes on waiting.
func (c *Call) ReplaceFD(number, fd int, cloexec bool) error {
	_, err := c.addFD(unix.SECCOMP_ADDFD_FLAG_SETFD, number, fd, cloexec)
	return err
}

// Read returns size bytes of the process's memory. It fails with EFAULT if some are not there.
func (c *Call) Read(address uint64, size int) ([]byte, error) {
	data := make([]byte, size)
	if size == 0 {
		return data, nil
	}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: size}}
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(size)
	n, err := unix.ProcessVMReadv(c.Pid, local, remote, 0)
	if err == unix.EPERM || err == unix.ENOSYS { // Some container engines refuse that call.
		var memory int
		if memory, err = unix.Open("/proc/"+strconv.Itoa(c.Pid)+"/mem", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil, err
		}
		n, _ = unix.Pread(memory, data, int64(address))
		_ = unix.Close(memory)
	}
	if err == nil && n != size {
		err = unix.EFAULT
	}
	return data, err
}

// String returns the C string at address. It fails with ENAMETOOLONG if that is longer than a path may be.
func (c *Call) String(address uint64) (string, error) {
	// No piece crosses into another page, which may be unmapped.
	const piece = 512
	var text []byte
	for len(text) < unix.PathMax {
		at := address + uint64(len(text))
		data, err := c.Read(at, min(int(piece-at%piece), unix.PathMax-len(text)))
		if err != nil {
			return "", err
		}
		data, _, ended := bytes.Cut(data, []byte{0})
		if text = append(text, data...); ended {
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

func (c *Call) respond(value int64, errno unix.Errno, flags uint32) error {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{c.id, value, -int32(errno), flags}
	_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
	return err
}

func (c *Call) addFD(flags uint32, number, fd int, cloexec bool) (int, error) {
	request := struct {
		id                           uint64
		flags, fd, number, openFlags uint32
	}{c.id, flags, uint32(fd), uint32(number), 0}
	if cloexec {
		request.openFlags = unix.O_CLOEXEC
	}
	// If a signal interrupts this request, the kernel takes the call as answered, with 0 for its descriptor.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // The arguments are valid.
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

func (c *Call) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	result, errno := uintptr(0), unix.EINTR
	closed := c.listener.Control(func(fd uintptr) {
		for errno == unix.EINTR {
			if request == unix.SECCOMP_IOCTL_NOTIF_ADDFD {
				result, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
				continue
			}
			// The others never block, but an answer gives the processor to the program. If Go were told of the call,
			// it would take it for blocked and wake another thread.
			result, _, errno = unix.RawSyscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
		}
	})
	switch {
	case closed != nil:
		return 0, unix.ENOENT
	case errno != 0:
		return 0, errno
	}
	return int(result), nil
}
