package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// drainTimeout is how long what a program sent just before it ended by itself has to be read.
	drainTimeout = 2 * time.Second
	// maxInbound bounds the connections that the host has open to one program.
	maxInbound = 512
	// replyTimeout is how long a guest may take to say whether its program listens.
	replyTimeout = 5 * time.Second
	maxPorts     = 64
)

// A Network serves the clients that use no proxy. Its methods are called from many goroutines. A host is a name or an
// address, and like the port it is the guest's word.
type Network interface {
	// Resolve returns the ports on which a name may be reached, or none if it is not to resolve. Unless lookUp is set,
	// the rules alone decide.
	Resolve(ctx context.Context, name string, lookUp bool) []uint16
	// Connect serves a connection, or refuses it by returning before Accept.
	Connect(ctx context.Context, conn *Conn, host, port string)
	// Unroutable hears of a connection that the guest had no way to catch.
	Unroutable(host, port string)
	// LocalPorts returns the ports of localhost that the program may reach. wanted says whether it may reach anything
	// at all. It is asked only where connections are not stopped, so that the guest must listen ahead.
	LocalPorts(ctx context.Context) (ports []uint16, wanted bool)
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// connections serves a sandbox's, from its first Start until no program is left.
type connections struct {
	sandbox *Sandbox
	names   resolver
	serving sync.WaitGroup

	mu sync.Mutex
	// ctx is nil before the first Start.
	ctx     context.Context
	cancel  context.CancelFunc
	proxy   func(context.Context, *Conn)
	network Network
	// out has the connections and queries that the program has made, and in counts those to its servers.
	out map[*Conn]bool
	in  int
}

func (c *connections) begin(ctx context.Context, program Program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if program.Turn != "" {
		ctx = context.WithoutCancel(ctx)
	}
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancel(ctx)
		c.proxy, c.network, c.out = program.Proxy, program.Network, map[*Conn]bool{}
	}
}

// end closes every connection, and waits for those who serve them. If deliver is set, they first get a while to read.
func (c *connections) end(deliver bool) {
	for deadline := time.Now().Add(drainTimeout); deliver && c.haveUnread() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	c.mu.Lock()
	if c.cancel != nil {
		c.cancel()
	}
	c.proxy, c.network = nil, nil
	c.mu.Unlock()
	c.serving.Wait()
}

func (c *connections) haveUnread() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.out {
		if conn.hasUnread() && c.ctx.Err() == nil {
			return true
		}
	}
	return false
}

// handle starts to serve a message if it is about the network, and says whether it is.
func (c *connections) handle(m protocol.Message) (handled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	link, proxy, network := c.sandbox.link, c.proxy, c.network
	conn := &Conn{ctx: c.ctx, link: link, question: &m}
	var serve func()
	switch body := m.Body.(type) {
	case protocol.Proxied:
		if m.Conn == nil {
			return false
		}
		conn = &Conn{conn: m.Conn, reader: io.MultiReader(bytes.NewReader(body.Head), m.Conn)}
		if proxy != nil {
			serve = func() { proxy(c.ctx, conn) }
		}
	case protocol.Connect:
		serve = func() { network.Connect(c.ctx, conn, c.names.hostAt(body.Address), strconv.Itoa(int(body.Port))) }
	case protocol.Unroutable:
		conn.question = nil
		serve = func() { network.Unroutable(c.names.hostAt(body.Address), strconv.Itoa(int(body.Port))) }
	case protocol.Query:
		serve = func() { c.resolve(conn, body.Message, network) }
	default:
		return false
	}
	if len(c.out) >= protocol.MaxConnections {
		if p := c.sandbox.running.Load(); p != nil {
			p.exit.addNote("sandbox: a program can have " + strconv.Itoa(protocol.MaxConnections) +
				" connections out at once")
		}
		conn.answer(protocol.Refused{Busy: true})
		serve = nil
	}
	if serve == nil || network == nil && conn.conn == nil {
		_ = conn.Close()
		return true
	}
	c.out[conn] = true
	c.serving.Go(func() {
		serve()
		_ = conn.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.out, conn)
	})
	return true
}

func (c *connections) resolve(conn *Conn, query []byte, network Network) {
	answer, err := c.names.answer(c.ctx, query[:min(len(query), protocol.MaxQuery)], network)
	if err != nil {
		return
	}
	resolution := protocol.Resolution{Message: answer.message}
	if len(answer.ports) > 0 && !c.sandbox.stopsConnections {
		resolution.Address, resolution.Ports = answer.address.String(), answer.ports
	}
	conn.answer(resolution)
}

var errNoServer = errors.New("the program has no server there")

// Dial returns a connection to a port on which the running program listens.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (*Conn, error) {
	c := &s.connections
	count := func(change int) int {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.in += change
		return c.in
	}
	if count(1) <= maxInbound {
		if answer := s.ask(ctx, protocol.Dial{Port: port}); answer.Conn != nil {
			return &Conn{conn: answer.Conn, reader: answer.Conn, closed: sync.OnceFunc(func() { count(-1) })}, nil
		}
	}
	count(-1)
	return nil, errNoServer
}

// Ports returns the ports on which the running program listens.
func (s *Sandbox) Ports(ctx context.Context) []uint16 {
	ports, _ := s.ask(ctx, protocol.Ports{}).Body.(protocol.Ports)
	return ports.Numbers[:min(len(ports.Numbers), maxPorts)]
}

func (s *Sandbox) ask(ctx context.Context, question any) protocol.Message {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	return s.link.Ask(ctx, protocol.Message{Body: question})
}
