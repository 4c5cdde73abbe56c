package containers

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
)

// A Stream is a container's stdin and stdout.
type Stream struct {
	conn   net.Conn
	frames *bufio.Reader
	stderr io.Writer
	left   int // bytes of the current stdout frame
}

// Attach connects to a container. Reading the Stream also copies the
// container's stderr to stderr.
func (c Client) Attach(ctx context.Context, name string, stderr io.Writer) (*Stream, error) {
	// Podman watches stdin for its detach keys even with no terminal. Only an
	// empty list stops it, which the client's own attach cannot send.
	url := fmt.Sprintf("%s/v%s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys=",
		c.URL, c.API.ClientVersion(), name)
	var conn net.Conn
	done := make(chan error, 1)
	// The client ignores ctx once it has dialled.
	go func() {
		var err error
		conn, err = c.API.DialHijack(ctx, url, "tcp", nil)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return &Stream{conn: conn, frames: bufio.NewReaderSize(conn, 64<<10), stderr: stderr}, nil
	case <-ctx.Done():
		go func() {
			if <-done == nil {
				conn.Close()
			}
		}()
		return nil, ctx.Err()
	}
}

// Read undoes the engine's framing: a byte that names the stream, three zeros,
// a big-endian length and that many bytes. It does so in the caller's goroutine
// and buffer, which stdcopy cannot.
func (s *Stream) Read(p []byte) (int, error) {
	for s.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(s.frames, header[:]); err != nil {
			return 0, err
		}
		size := binary.BigEndian.Uint32(header[4:])
		switch header[0] {
		case 1:
			s.left = int(size)
		case 2, 3: // 3 is the engine's own complaint
			if _, err := io.CopyN(s.stderr, s.frames, int64(size)); err != nil {
				return 0, cut(err)
			}
		default:
			return 0, fmt.Errorf("the engine sent %q in place of a frame", header)
		}
	}
	n, err := s.frames.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, cut(err)
}

// cut marks an end that came in the middle of a frame.
func cut(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *Stream) Write(p []byte) (int, error) { return s.conn.Write(p) }

// Close closes the container's stdin, and unblocks Read and Write.
func (s *Stream) Close() error { return s.conn.Close() }
