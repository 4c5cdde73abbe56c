//go:build !linux

package protocol

import (
	"errors"
	"io"
	"os"
)

// No backend offers a socket on other systems.
type socket struct{ file *os.File }

func (s *socket) Read(p []byte) (int, error)      { return s.file.Read(p) }
func (*socket) take() (io.ReadWriteCloser, error) { return nil, errors.ErrUnsupported }
func (*socket) discard()                          {}
func (*socket) writeWith([]byte, *os.File) error  { return errors.ErrUnsupported }
