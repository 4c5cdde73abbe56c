package protocol

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/splice"
)

const (
	// Each end may send this far ahead of what the other has read, so that a slow stream stalls nothing else.
	guestWindow = 128 << 10
	hostWindow  = 512 << 10
	maxData     = 256 << 10
	// maxStreams leaves room above the host's own limits, for the connections that it is about to turn away.
	maxStreams = 4 * MaxConnections
)

// A stream stands in for a socket or a pipe that cannot cross the link.
type stream struct {
	link *Peer
	id   uint32
	// window is how much the other end may send ahead.
	window int
	// sent is closed when this end will send no more.
	sent    chan struct{}
	endSent func()

	mu      sync.Mutex
	changed sync.Cond
	inbox   bytes.Buffer
	credit  int
	eof     bool // the other end will send no more
	dropped bool // the other end has closed
	cut     bool // the other end has closed with a reset
	closed  bool
}

// addStream is called with l.mu held.
func (l *Peer) addStream(id uint32) *stream {
	s := &stream{link: l, id: id, window: hostWindow, credit: guestWindow, sent: make(chan struct{})}
	if l.isHost {
		s.window, s.credit = s.credit, s.window
	}
	s.changed.L, s.endSent = &s.mu, sync.OnceFunc(func() { close(s.sent) })
	l.streams[id] = s
	return s
}

// join copies both ways between the stream and the socket or pipe that it stands for.
func (s *stream) join(conn io.ReadWriteCloser) {
	defer s.Close()
	if pipe, ok := conn.(*os.File); ok {
		conn = inputPipe{pipe}
	}
	splice.Join(context.Background(), s, s, conn)
}

// An inputPipe is the end that feeds a program.
type inputPipe struct{ io.WriteCloser }

func (inputPipe) Read([]byte) (int, error) { return 0, io.EOF }

func (l *Peer) deliver(f frame) error {
	l.mu.Lock()
	s := l.streams[f.id]
	if f.kind == streamClose || f.kind == streamReset {
		delete(l.streams, f.id)
	}
	l.mu.Unlock()
	switch {
	case s == nil: // We have closed it, and the other end has yet to hear.
	case f.kind == streamClose || f.kind == streamReset:
		s.drop(f.kind == streamReset)
	case !s.take(f):
		return fmt.Errorf("%w: a bad frame on a connection", ErrCorrupt)
	}
	return nil
}

func (s *stream) take(f frame) (ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	switch {
	case f.kind == streamData && s.inbox.Len()+len(f.payload) <= s.window:
		s.inbox.Write(f.payload)
	case f.kind == streamWindow && int64(s.credit)+int64(f.re) <= hostWindow:
		s.credit += int(f.re)
	case f.kind == streamEnd:
		s.eof = true
	default:
		return false
	}
	return true
}

// drop leaves what was received readable, so that a request which the program
// sent just before it ended is still judged and reported.
func (s *stream) drop(cut bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eof, s.dropped, s.cut = true, true, cut
	s.changed.Broadcast()
	s.endSent()
}

func (s *stream) send(kind byte, number int, payload []byte) error {
	return s.link.wire.send(frame{kind: kind, id: s.id, re: uint32(number), payload: payload}, nil, nil)
}

func (s *stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	for s.inbox.Len() == 0 && !s.eof && !s.closed {
		s.changed.Wait()
	}
	n, err := s.inbox.Read(p)
	closed, cut, eof := s.closed, s.cut, s.eof
	s.mu.Unlock()
	switch {
	case n == 0 && cut:
		return 0, syscall.ECONNRESET
	case n == 0 && closed:
		return 0, net.ErrClosed
	case n > 0 && !eof && !closed:
		_ = s.send(streamWindow, n, nil) // If the link has failed, the next Read says so.
	}
	return n, err
}

func (s *stream) Write(p []byte) (written int, err error) {
	for len(p) > 0 {
		s.mu.Lock()
		for s.credit == 0 && !s.dropped && !s.closed {
			s.changed.Wait()
		}
		n := min(len(p), s.credit, maxData)
		s.credit -= n
		gone := s.dropped || s.closed
		s.mu.Unlock()
		if gone {
			return written, io.ErrClosedPipe
		}
		if err := s.send(streamData, 0, p[:n]); err != nil {
			return written, err
		}
		written, p = written+n, p[n:]
	}
	return written, nil
}

// CloseWrite tells the other end that no more will be written.
func (s *stream) CloseWrite() error {
	defer s.endSent()
	return s.send(streamEnd, 0, nil)
}

// Close ends the stream once the other end has read what was written.
func (s *stream) Close() error { return s.closeWith(streamClose) }

// Reset is Close, but the other end gets an error in place of the end of its input.
func (s *stream) Reset() error { return s.closeWith(streamReset) }

func (s *stream) closeWith(kind byte) error {
	defer s.endSent()
	s.mu.Lock()
	tell := !s.closed && !s.dropped
	s.closed = true
	s.changed.Broadcast()
	s.mu.Unlock()
	if !tell {
		return nil
	}
	s.link.mu.Lock()
	delete(s.link.streams, s.id)
	s.link.mu.Unlock()
	return s.send(kind, 0, nil)
}
