package protocol

import (
	"errors"
	"fmt"
	"os"

	"github.com/glovebox-sh/glovebox/backend/internal/rights"
)

// maxWaiting bounds the descriptors that have arrived ahead of their frames.
const maxWaiting = 16

// A socket is a Unix stream socket, on which a frame's first byte may bring a descriptor.
type socket struct {
	file    *os.File
	waiting []*os.File
}

func (s *socket) Read(p []byte) (int, error) {
	m, err := rights.Receive(s.file, p)
	for _, fd := range m.FDs {
		s.waiting = append(s.waiting, os.NewFile(uintptr(fd), "sandbox"))
	}
	if len(s.waiting) > maxWaiting {
		return 0, fmt.Errorf("%w: descriptors without a frame", ErrCorrupt)
	}
	return len(m.Data), err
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
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = rights.Send(s.file, data, int(fd)) })
	return errors.Join(closed, err)
}
