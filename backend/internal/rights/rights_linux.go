// Package rights passes descriptors over a Unix socket. It uses none of the calls that another application's sandbox
// takes for network access, such as getsockname, as package net does.
package rights

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a new socket: one for us, which obeys deadlines, and one to hand over.
func Pair(kind int) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a socket: %w", err)
	}
	_ = unix.SetNonblock(pair[0], true)
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}

// Send writes all of data, and with its first byte copies of the descriptors.
func Send(socket *os.File, data []byte, fds ...int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var control []byte
	if len(fds) > 0 {
		control = unix.UnixRights(fds...)
	}
	var n int
	if closed := raw.Write(func(fd uintptr) bool {
		n, err = unix.SendmsgN(int(fd), data, control, nil, unix.MSG_NOSIGNAL)
		return isFinal(err)
	}); closed != nil {
		return closed
	}
	if err == nil && n < len(data) {
		_, err = socket.Write(data[n:])
	}
	return err
}

// A Message is what one read gave.
type Message struct {
	Data []byte
	// FDs are the receiver's to close.
	FDs []int
	// Sender is its pid, if the socket has SO_PASSCRED.
	Sender int
}

// Receive reads into buffer. At the end of the stream it returns [io.EOF].
func Receive(socket *os.File, buffer []byte) (m Message, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return m, err
	}
	var control [96]byte // This holds a sender and 12 descriptors.
	var n, size, flags int
	if closed := raw.Read(func(fd uintptr) bool {
		n, size, flags, _, err = unix.Recvmsg(int(fd), buffer, control[:], unix.MSG_CMSG_CLOEXEC)
		return isFinal(err)
	}); closed != nil {
		return m, closed
	}
	if err != nil {
		return m, err
	}
	parts, _ := unix.ParseSocketControlMessage(control[:size])
	for _, part := range parts {
		if part.Header.Type == unix.SCM_RIGHTS {
			m.FDs, _ = unix.ParseUnixRights(&part)
		} else if sender, err := unix.ParseUnixCredentials(&part); err == nil {
			m.Sender = int(sender.Pid)
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		Close(m.FDs...)
		return Message{}, fmt.Errorf("cannot take a descriptor from the sandbox: %w", unix.EMFILE)
	}
	if m.Data = buffer[:n]; n == 0 {
		return m, io.EOF
	}
	return m, nil
}

// Close closes each descriptor.
func Close(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

func isFinal(err error) bool {
	return err != unix.EAGAIN && err != unix.EINTR //nolint:errorlint // Nothing here wraps.
}
