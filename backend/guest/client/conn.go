package client

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/splice"
)

// A Conn is a connection that a program made, or that was made to one of its servers.
type Conn struct {
	ctx  context.Context
	link *protocol.Peer
	// closed, if set, is called at each Close.
	closed func()

	mu sync.Mutex
	// question is the guest's, until it has been answered.
	question *protocol.Message
	// accepting is set while the guest is being asked for conn.
	accepting bool
	// conn is nil until Accept, for a direct connection. reader has what was read from it already, and then the rest.
	conn   io.ReadWriteCloser
	reader io.Reader
}

// takeQuestion returns the question, to whoever is first to answer it.
func (c *Conn) takeQuestion(accepting bool) *protocol.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	question := c.question
	if c.question = nil; question != nil {
		c.accepting = accepting
	}
	return question
}

func (c *Conn) answer(body any) {
	if question := c.takeQuestion(false); question != nil {
		_ = c.link.Post(question.Answer(body))
	}
}

// Accept lets the program's connect succeed. If Close comes first, it is refused.
func (c *Conn) Accept() error {
	if question := c.takeQuestion(true); question != nil {
		conn := c.link.Ask(c.ctx, question.Answer(protocol.Accepted{})).Conn
		c.mu.Lock()
		c.conn, c.reader, c.accepting = conn, conn, false
		c.mu.Unlock()
	}
	if c.open() == nil {
		return net.ErrClosed
	}
	return nil
}

// open returns the connection, or nil if there is none.
func (c *Conn) open() io.ReadWriteCloser {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn
}

func (c *Conn) hasUnread() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.accepting || splice.HasUnread(c.conn)
}

func (c *Conn) Read(p []byte) (int, error) {
	if c.open() == nil {
		return 0, net.ErrClosed
	}
	return c.reader.Read(p)
}

func (c *Conn) Write(p []byte) (int, error) {
	if conn := c.open(); conn != nil {
		return conn.Write(p)
	}
	return 0, net.ErrClosed
}

// CloseWrite tells the program that no more will be written.
func (c *Conn) CloseWrite() error { return c.end(splice.CloseWrite) }

// Close closes the program's socket once it has been given what was written.
func (c *Conn) Close() error {
	if c.closed != nil {
		defer c.closed()
	}
	return c.end(io.Closer.Close)
}

// Reset closes the program's socket so that it gets an error in place of the end of its input.
func (c *Conn) Reset() error { return c.end(splice.Reset) }

func (c *Conn) end(how func(io.Closer) error) error {
	c.answer(protocol.Refused{})
	if conn := c.open(); conn != nil {
		return how(conn)
	}
	return nil
}
