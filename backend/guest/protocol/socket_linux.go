package protocol

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// maxWaiting bounds the descriptors that have arrived ahead of their frames.
const maxWaiting = 16

// A socket is a Unix stream socket, on which a frame's first byte may bring a descriptor.
// It uses no call that another application's sandbox takes for network access, such as getsockname.
type socket struct {
	file    *os.File
	waiting []*os.File
}

func (s *socket) Read(p []byte) (n int, err error) {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var control [24]byte // room for two descriptors
	var size, flags int
	if closed := raw.Read(func(fd uintptr) bool {
		n, size, flags, _, err = unix.Recvmsg(int(fd), p, control[:], unix.MSG_CMSG_CLOEXEC)
		return err != unix.EAGAIN && err != unix.EINTR //nolint:errorlint // nothing here wraps
	}); closed != nil {
		return 0, closed
	}
	messages, _ := unix.ParseSocketControlMessage(control[:size])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			s.waiting = append(s.waiting, os.NewFile(uintptr(fd), "sandbox"))
		}
	}
	switch {
	case err != nil:
		return 0, err
	case flags&unix.MSG_CTRUNC != 0:
		return 0, fmt.Errorf("cannot take a descriptor from the sandbox: %w", unix.EMFILE)
	case len(s.waiting) > maxWaiting:
		return 0, fmt.Errorf("%w: descriptors without a frame", ErrCorrupt)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (s *socket) take() (*os.File, error) {
	if len(s.waiting) == 0 {
		return nil, fmt.Errorf("%w: a frame without its descriptor", ErrCorrupt)
	}
	file := s.waiting[0]
	s.waiting = s.waiting[1:]
	return file, nil
}

func (s *socket) discard() {
	for _, file := range s.waiting {
		_ = file.Close()
	}
}

func (s *socket) writeWith(data []byte, file *os.File) error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	theirs, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var rights []byte
	_ = theirs.Control(func(fd uintptr) { rights = unix.UnixRights(int(fd)) })
	var n int
	if closed := raw.Write(func(fd uintptr) bool {
		n, err = unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL)
		return err != unix.EAGAIN && err != unix.EINTR //nolint:errorlint // nothing here wraps
	}); closed != nil {
		return closed
	}
	if err == nil && n < len(data) {
		_, err = s.file.Write(data[n:])
	}
	return err
}
