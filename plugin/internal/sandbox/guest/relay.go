package guest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"syscall"
)

const (
	guestWindow = 128 << 10
	hostWindow  = 1 << 20
	// maxConns is above the guest's own limit, so only a broken guest meets it.
	maxConns = 1024
	// firstHostStream is the lowest number of a stream that the host opens.
	firstHostStream = 1 << 31
)

// A relay turns stream frames into connections.
type relay struct {
	ctx     context.Context
	cancel  context.CancelFunc
	channel *channel
	// server returns what serves a stream that has this opening, or nil if there is no such service.
	server  func(opening string) func(context.Context, *Conn)
	running sync.WaitGroup
	// slots bounds the goroutines, which may outlast their connections.
	slots chan struct{}

	mu    sync.Mutex
	conns map[uint32]*Conn // those that the guest has not closed; nil after the run
	// opened counts the streams that the host has opened.
	opened uint32
}

// carryConnections hands the program's connections to Request.Proxy and Request.Network.
func (r *run) carryConnections(ctx context.Context, s *Sandbox) {
	ctx, cancel := context.WithCancel(ctx)
	relay := &relay{
		ctx: ctx, cancel: cancel, channel: r.channel, slots: make(chan struct{}, 2*maxConns), conns: map[uint32]*Conn{},
		server: func(opening string) func(context.Context, *Conn) { return r.server(s, opening) },
	}
	for _, kind := range []byte("OYDWFC") {
		r.handlers[kind] = relay.handle
	}
	if r.Offer != nil {
		var withdraw func()
		r.senders = append(r.senders, func() { withdraw = r.Offer(Servers{relay}) })
		r.atEnd = append(r.atEnd, func() { withdraw() })
	}
	r.atEnd = append(r.atEnd, relay.close)
}

func (r *relay) handle(f frame) error {
	r.mu.Lock()
	conn, count := r.conns[f.stream], len(r.conns)
	if f.kind == 'C' {
		delete(r.conns, f.stream)
	}
	r.mu.Unlock()
	switch {
	case f.kind == 'O' && conn == nil && f.stream < firstHostStream && count < maxConns+maxVisitors:
		return r.serve(f)
	case conn == nil:
		return fmt.Errorf("%w: an unexpected frame %q", errProtocol, f.kind)
	case f.kind == 'C':
		conn.drop(len(f.payload) > 0)
		return nil
	}
	return conn.deliver(f)
}

func (r *relay) newConn(stream uint32, cancel context.CancelFunc) *Conn {
	conn := &Conn{channel: r.channel, stream: stream, credit: hostWindow, cancel: cancel}
	conn.changed.L = &conn.mu
	return conn
}

// serve starts to serve a stream that the guest has opened.
func (r *relay) serve(f frame) error {
	serve := r.server(string(f.payload))
	if serve == nil {
		return fmt.Errorf("%w: a connection to nothing that was offered", errProtocol)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	conn := r.newConn(f.stream, cancel)
	r.mu.Lock()
	r.conns[f.stream] = conn
	r.mu.Unlock()
	select {
	case r.slots <- struct{}{}:
		r.running.Go(func() {
			serve(ctx, conn)
			_ = conn.Close()
			<-r.slots
		})
	case <-r.ctx.Done():
	}
	return nil
}

// close ends every connection, and waits for those who serve them.
func (r *relay) close() {
	r.mu.Lock()
	for _, conn := range r.conns {
		conn.drop(false)
	}
	r.conns = nil
	r.mu.Unlock()
	r.cancel()
	r.running.Wait()
}

// A Conn is a connection that a program made, or that was made to one of its servers.
type Conn struct {
	channel *channel
	stream  uint32
	cancel  context.CancelFunc
	// replies takes the guest's reply, if the host opened the stream.
	replies chan string

	mu      sync.Mutex
	changed sync.Cond
	inbox   bytes.Buffer
	credit  int
	eof     bool // the guest will send no more
	dropped bool // the guest has closed
	cut     bool // the guest has closed with a reset
	closed  bool
}

func (c *Conn) deliver(f frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	switch f.kind {
	case 'D':
		if c.closed {
			return nil
		}
		if c.inbox.Len()+len(f.payload) <= guestWindow {
			c.inbox.Write(f.payload)
			return nil
		}
	case 'Y':
		select {
		case c.replies <- string(f.payload):
			return nil
		default:
		}
	case 'F':
		c.eof = true
		return nil
	case 'W':
		if n, err := strconv.Atoi(string(f.payload)); err == nil && n >= 0 && n <= hostWindow-c.credit {
			c.credit += n
			return nil
		}
	}
	return fmt.Errorf("%w: a bad frame %q on a connection", errProtocol, f.kind)
}

// drop leaves what was received readable, so that a request which the program
// sent just before it ended is still judged and reported.
func (c *Conn) drop(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eof, c.dropped, c.cut = true, true, cut
	c.changed.Broadcast()
	c.cancel()
}

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	for c.inbox.Len() == 0 && !c.eof && !c.closed {
		c.changed.Wait()
	}
	n, err := c.inbox.Read(p)
	closed, cut, more := c.closed, c.cut, !c.dropped
	c.mu.Unlock()
	switch {
	case n == 0 && cut:
		return 0, syscall.ECONNRESET
	case n == 0 && closed:
		return 0, net.ErrClosed
	case n > 0 && more && !closed:
		err = c.channel.send('W', c.stream, strconv.AppendInt(nil, int64(n), 10))
	}
	return n, err
}

func (c *Conn) Write(p []byte) (written int, err error) {
	for len(p) > 0 {
		c.mu.Lock()
		for c.credit == 0 && !c.dropped && !c.closed {
			c.changed.Wait()
		}
		n := min(len(p), c.credit, maxPayload)
		c.credit -= n
		gone := c.dropped || c.closed
		c.mu.Unlock()
		if gone {
			return written, io.ErrClosedPipe
		}
		if err := c.channel.send('D', c.stream, p[:n]); err != nil {
			return written, err
		}
		written, p = written+n, p[n:]
	}
	return written, nil
}

// CloseWrite tells the program that no more will be written.
func (c *Conn) CloseWrite() error {
	return c.channel.send('F', c.stream, nil)
}

// Close closes the program's socket once it has been given what was written.
func (c *Conn) Close() error { return c.closeWith(nil) }

// Accept lets the program's connect succeed. If Close comes first, it is refused.
func (c *Conn) Accept() error { return c.channel.send('Y', c.stream, nil) }

// Reset closes the program's socket so that it gets an error in place of the end of its input.
func (c *Conn) Reset() error { return c.closeWith([]byte("reset")) }

func (c *Conn) closeWith(payload []byte) error {
	c.mu.Lock()
	tell := !c.closed && !c.dropped
	c.closed = true
	c.changed.Broadcast()
	c.mu.Unlock()
	if tell {
		return c.channel.send('C', c.stream, payload)
	}
	return nil
}
