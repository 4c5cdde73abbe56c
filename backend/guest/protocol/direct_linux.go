package protocol

import (
	"errors"
	"fmt"
	"io"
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
	return newDirect(os.NewFile(uintptr(pair[0]), "direct")), os.NewFile(uintptr(pair[1]), "direct"), nil
}

// AcceptDirect returns the host's end, which takes conn over. Only a socket will do, since only that can be shut down.
func AcceptDirect(conn io.Closer) (*Direct, error) {
	if file, isFile := conn.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().Type() == os.ModeSocket {
			return newDirect(file), nil
		}
	}
	return nil, errors.Join(fmt.Errorf("%w: a direct link that is no socket", ErrCorrupt), conn.Close())
}

func newDirect(file *os.File) *Direct {
	socket := blockingSocket{file}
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
