//go:build !linux

package protocol

import (
	"errors"
	"io"
	"os"
)

// No backend offers a socket on other systems.
type socket struct{ file *os.File }

func (s *socket) Read(p []byte) (int, error)     { return s.file.Read(p) }
func (*socket) take() (*os.File, error)          { return nil, errors.ErrUnsupported }
func (*socket) discard()                         {}
func (*socket) writeWith([]byte, *os.File) error { return errors.ErrUnsupported }

// A Direct is a second link, which only Linux has.
type Direct struct{ *Peer }

// AcceptDirect closes conn, and fails.
func AcceptDirect(conn io.Closer) (*Direct, error) {
	return nil, errors.Join(ErrCorrupt, conn.Close())
}

// Shutdown does nothing.
func (*Direct) Shutdown() {}

// Close does nothing.
func (*Direct) Close() {}
