package protocol

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A Direct is one end of a second link, for the questions and notices of a run that makes many changes. The program
// waits for each answer, so both ends wait for it in the kernel. Going through Go's poller and the goroutine that reads
// the main link would wake three more threads for each question.
type Direct struct {
	*Peer
	socket blockingSocket
}

// NewDirect returns the guest's end, and the socket to send to the host.
func NewDirect() (*Direct, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return newDirect(pair[0]), os.NewFile(uintptr(pair[1]), "direct"), nil
}

// AcceptDirect returns the host's end, and closes conn.
func AcceptDirect(conn io.Closer) (*Direct, error) {
	defer conn.Close()
	socket, isSocket := conn.(*net.UnixConn)
	if !isSocket {
		return nil, fmt.Errorf("%w: a direct link that is no Unix socket", ErrCorrupt)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Go's poller does not know of a copy.
	var fd int
	closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(closed, err); err != nil {
		return nil, err
	}
	return newDirect(fd), nil
}

func newDirect(fd int) *Direct {
	_ = unix.SetNonblock(fd, false)
	socket := blockingSocket{os.NewFile(uintptr(fd), "direct")}
	return &Direct{newLink(socket, socket, nil, maxFromGuest), socket}
}

// Exchange sends a question, and returns the body of the next message, or nil if the link has failed.
func (d *Direct) Exchange(question any) (answer any) {
	if d.Send(question) == nil {
		if f, err := d.wire.receive(); err == nil {
			answer, _ = decode(f.kind, f.payload)
		}
	}
	return answer
}

// Shutdown has Serve return once it has handled what has arrived already.
func (d *Direct) Shutdown() {
	if raw, err := d.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
}

// Close frees the socket. No Serve may be at work.
func (d *Direct) Close() { _ = d.socket.Close() }

type blockingSocket struct{ *os.File }

// Read polls first, since a thread that blocks in read is also woken whenever the other end reads.
func (s blockingSocket) Read(p []byte) (int, error) {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.Fd()), Events: unix.POLLIN}}, -1)
	return s.File.Read(p)
}
