package containers

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// A Stream is a container's stdin and stdout. Close closes stdin, and unblocks Read and Write.
type Stream struct {
	io.WriteCloser
	frames *bufio.Reader
	stderr io.Writer
	left   int // bytes of the current stdout frame
}

// Attach connects to a container. Reading the Stream also copies the
// container's stderr to stderr.
func (c Client) Attach(ctx context.Context, name string, stderr io.Writer) (*Stream, error) {
	// Podman watches stdin for its detach keys even with no terminal, unless their list is empty.
	path := "/containers/" + name + "/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys="
	resp, err := c.Send(ctx, http.MethodPost, path, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}, nil)
	if err != nil {
		return nil, err
	}
	conn, upgraded := resp.Body.(io.ReadWriteCloser)
	if !upgraded {
		return nil, errors.Join(fmt.Errorf("it answered %s to an attach", resp.Status), resp.Body.Close())
	}
	return &Stream{WriteCloser: conn, frames: bufio.NewReaderSize(conn, 64<<10), stderr: stderr}, nil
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
				return 0, truncated(err)
			}
		default:
			return 0, fmt.Errorf("the engine sent %q in place of a frame", header)
		}
	}
	n, err := s.frames.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, truncated(err)
}

// truncated marks an end that came in the middle of a frame.
func truncated(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
