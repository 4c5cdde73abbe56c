package splice

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// ask runs question on the descriptor of a TCP connection that is open. For anything else the answer is no.
func ask(conn io.Closer, question func(fd int) bool) (answer bool) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { answer = question(int(fd)) })
		}
	}
	return answer
}

func has(fd int, event int16) bool {
	poll := []unix.PollFd{{Fd: int32(fd), Events: event}}
	_, _ = unix.Poll(poll, 0)
	return poll[0].Revents&event != 0
}

func hasUnsent(conn io.Closer) bool {
	return ask(conn, func(fd int) bool {
		n, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQNSD)
		return n > 0 && !has(fd, unix.POLLHUP)
	})
}

// HasUnread reports whether conn is a socket from which more than its end is still to be read.
func HasUnread(conn io.Closer) bool {
	return ask(conn, func(fd int) bool {
		n, _ := unix.IoctlGetInt(fd, unix.SIOCINQ)
		return n > 0 || !has(fd, unix.POLLRDHUP)
	})
}

// Move moves what it can from a pipe or a file to another, one of them a pipe, without reading it. It reports whether
// it came to the end of src or lost its reader. At any other obstacle the caller goes on with an ordinary copy.
func Move(dst, src *os.File) (ended bool) {
	const pipeSize = 1 << 20
	// The kernel keeps a pipe locked while it waits for any other kind of file.
	for _, file := range []*os.File{dst, src} {
		if info, err := file.Stat(); err != nil || info.Mode().Type()&^os.ModeNamedPipe != 0 {
			return false
		}
	}
	from, to := int(src.Fd()), int(dst.Fd())
	for moved := int64(0); ; {
		switch n, err := unix.Splice(from, nil, to, nil, pipeSize, 0); {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(from), Events: unix.POLLIN}}, -1)
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(to), Events: unix.POLLOUT}}, -1)
		case n <= 0:
			return err == nil || errors.Is(err, unix.EPIPE)
		case moved < pipeSize:
			// A user's pipes share a budget, so only those that carry a lot grow.
			if moved += n; moved >= pipeSize {
				_, _ = unix.FcntlInt(uintptr(from), unix.F_SETPIPE_SZ, pipeSize)
				_, _ = unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, pipeSize)
			}
		}
	}
}
