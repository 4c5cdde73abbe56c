package protocol

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
)

// maxFromGuest bounds a frame's payload on its way to the host.
const maxFromGuest = 1 << 20

// A Message is what one end tells the other.
type Message struct {
	// Body is a value of one of this package's types.
	Body any
	// Conn, if set, is a socket or a pipe. The sender gives it up, and the receiver must close it. What arrives is the
	// very descriptor where those can cross, and otherwise a stream that the sender's end joins to it.
	Conn io.ReadWriteCloser

	// id is set if an answer is awaited or a stream comes along, and re if this is an answer.
	id, re uint32
}

// Answer returns a Message that answers m.
func (m Message) Answer(body any) Message { return Message{Body: body, re: m.id} }

// With returns m with a Conn. Only the guest sends those, so that no program can come by a socket of the host's.
func (m Message) With(conn io.ReadWriteCloser) Message {
	m.Conn = conn
	return m
}

// A Peer is one end of the link between the host and a guest. It is safe for concurrent use.
type Peer struct {
	wire   wire
	isHost bool
	// ended is closed when Serve returns.
	ended chan struct{}

	mu      sync.Mutex
	lastID  uint32
	askers  map[uint32]chan Message
	streams map[uint32]*stream
}

// NewHost returns the host's end. socket is a Unix socket that takes the place of stdio, or nil.
func NewHost(stdio io.ReadWriter, socket *os.File) *Peer {
	l := newLink(stdio, escapingWriter{stdio}, socket, maxFromGuest)
	l.isHost = true
	return l
}

// NewGuest returns the guest's end. socket is a Unix socket that takes the place of stdio, or nil.
func NewGuest(stdin io.Reader, stdout io.Writer, socket *os.File) *Peer {
	return newLink(&unescapingReader{Reader: stdin}, stdout, socket, math.MaxInt32)
}

func newLink(r io.Reader, w io.Writer, file *os.File, maxPayload int) *Peer {
	l := &Peer{ended: make(chan struct{}), askers: map[uint32]chan Message{}, streams: map[uint32]*stream{}}
	if file != nil {
		l.wire.socket = &socket{file: file}
		r, w = l.wire.socket, file
	}
	l.wire.r, l.wire.w, l.wire.maxPayload = bufio.NewReaderSize(r, 8<<10), w, maxPayload
	return l
}

// PassesDescriptors reports whether a Message's Conn crosses as itself.
func (l *Peer) PassesDescriptors() bool { return l.wire.socket != nil }

// Send sends a message that needs no answer.
func (l *Peer) Send(body any) error { return l.Post(Message{Body: body}) }

// Post sends a message that is an answer, or has a Conn.
func (l *Peer) Post(m Message) error {
	f := frame{kind: kindOf(m.Body), id: m.id, re: m.re}
	switch {
	case m.Conn == nil:
		return l.wire.send(f, m.Body, nil)
	case l.PassesDescriptors():
		file, err := asFile(m.Conn)
		if err != nil {
			return err
		}
		defer file.Close()
		f.with = withDescriptor
		return l.wire.send(f, m.Body, file)
	}
	l.mu.Lock()
	l.lastID++
	s := l.addStream(l.lastID)
	l.mu.Unlock()
	f.with, f.id = withStream, s.id
	err := l.wire.send(f, m.Body, nil)
	go s.join(m.Conn)
	return err
}

// asFile closes conn, and returns its descriptor.
func asFile(conn io.Closer) (*os.File, error) {
	if file, ok := conn.(*os.File); ok {
		return file, nil
	}
	defer conn.Close()
	return conn.(interface{ File() (*os.File, error) }).File()
}

// Ask sends a message that has no Conn, and returns its answer. If ctx or the link ends first, that has no Body.
func (l *Peer) Ask(ctx context.Context, m Message) Message {
	answers := make(chan Message, 1)
	l.mu.Lock()
	l.lastID++
	m.id = l.lastID
	l.askers[m.id] = answers
	l.mu.Unlock()
	if l.Post(m) == nil {
		select {
		case answer := <-answers:
			return answer
		case <-ctx.Done():
		case <-l.ended:
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.askers, m.id)
	select {
	case answer := <-answers:
		return answer
	default:
		return Message{}
	}
}

// Serve receives until the link fails or handle does, and returns why. handle gets each message but the answers, in
// order, and nothing more is received until it returns.
func (l *Peer) Serve(handle func(Message) error) error {
	defer l.end()
	for {
		f, err := l.wire.receive()
		switch {
		case err != nil:
		case f.kind < firstBody:
			err = l.deliver(f)
		default:
			err = l.dispatch(f, handle)
		}
		if err != nil {
			return err
		}
	}
}

func (l *Peer) dispatch(f frame, handle func(Message) error) (err error) {
	m := Message{id: f.id, re: f.re}
	if m.Body, err = decode(f.kind, f.payload); err != nil {
		return err
	}
	if m.Conn, err = l.attachment(f, m.Body); err != nil {
		return err
	}
	if m.re == 0 {
		return handle(m)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if asker := l.askers[m.re]; asker != nil {
		delete(l.askers, m.re)
		asker <- m
	} else if m.Conn != nil {
		go m.Conn.Close() // Whoever asked has given up.
	}
	return nil
}

func (l *Peer) attachment(f frame, body any) (io.ReadWriteCloser, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case f.with == withNothing:
		return nil, nil
	case !l.isHost:
	case f.with == withDescriptor && l.PassesDescriptors():
		file, err := l.wire.socket.take()
		if err != nil {
			return nil, err
		} else if body == any(Descriptor{DirectLink}) {
			return file, nil
		}
		return adopt(file)
	case f.with == withStream && l.streams[f.id] == nil && len(l.streams) < maxStreams:
		return l.addStream(f.id), nil
	}
	return nil, fmt.Errorf("%w: a connection that cannot be taken", ErrCorrupt)
}

func (l *Peer) end() {
	close(l.ended)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.streams {
		s.drop(false)
	}
	if l.PassesDescriptors() {
		l.wire.socket.discard()
	}
}

// Flush waits until all that can be read from the Conns that were sent has gone out, or until ctx ends.
func (l *Peer) Flush(ctx context.Context) {
	l.mu.Lock()
	var pending []chan struct{}
	for _, s := range l.streams {
		pending = append(pending, s.sent)
	}
	l.mu.Unlock()
	for _, sent := range pending {
		select {
		case <-sent:
		case <-ctx.Done():
		}
	}
}

// adopt turns a descriptor that the guest sent into a connection, if it is a socket.
func adopt(file *os.File) (io.ReadWriteCloser, error) {
	if info, err := file.Stat(); err == nil && info.Mode().Type() == os.ModeNamedPipe {
		return file, nil
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("cannot take a descriptor from the sandbox: %w", err)
	}
	return conn, nil
}
