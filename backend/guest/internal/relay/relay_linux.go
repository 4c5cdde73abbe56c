package relay

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// drainTimeout is how long we go on sending what a program has written, if it ended by itself.
	drainTimeout = 2 * time.Second
	maxOwnPorts  = 64
)

// A Relay is a sandbox's network. It is safe for concurrent use.
type Relay struct {
	link   *protocol.Peer
	socket func(family, kind int) (int, error)
	// tables is the folder that lists the sandbox's sockets.
	tables string
	// begun is closed at the first run. Until then connections wait, since no call would answer for them.
	begun chan struct{}
	// direct says that the host serves connections that use no proxy.
	direct bool
	// arriving counts the connections that have been accepted and not yet handed on.
	arriving sync.WaitGroup

	mu       sync.Mutex
	proxy    *listener
	resolver *os.File
	// oneShot and held are the listeners for direct connections.
	oneShot map[netip.AddrPort]*oneShotListener
	held    map[netip.AddrPort]*heldListener
	// released has the endpoints that were held until the program wanted them.
	released map[netip.AddrPort]bool
	// served has the inodes of the last sockets that were connected.
	served   []uint64
	ownPorts []uint16
}

// New returns a Relay that listens nowhere yet. socket makes one of the sandbox's that does not block, and root leads
// to the sandbox's root, or is empty if we are inside.
func New(link *protocol.Peer, root string, socket func(family, kind int) (int, error)) *Relay {
	tables := "/proc/net"
	if root != "" {
		tables = root + "/proc/1/net"
	}
	return &Relay{
		link: link, socket: socket, tables: tables,
		begun: make(chan struct{}), oneShot: map[netip.AddrPort]*oneShotListener{},
		held: map[netip.AddrPort]*heldListener{}, released: map[netip.AddrPort]bool{},
	}
}

// Begin starts a run. Connections outlast it, in a sandbox that has many.
func (r *Relay) Begin(c protocol.Connected) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.begun:
	default:
		if r.direct = c.Network; r.direct {
			r.serveQueries()
		}
		if r.proxy != nil {
			r.acceptFrom(r.proxy)
		}
		close(r.begun)
	}
	r.hold(localhost, c.LocalPorts)
}

// Drain is for when every process is dead. It sees that the host has heard of each connection that was made. If
// deliver is set, it also waits a while for what they carry.
func (r *Relay) Drain(deliver bool) {
	r.mu.Lock()
	if r.proxy != nil {
		_ = r.proxy.acceptAll()
	}
	for _, l := range r.held {
		_ = l.acceptAll()
	}
	for _, l := range r.oneShot {
		_ = l.acceptAll()
		l.cancel()
	}
	r.mu.Unlock()
	r.arriving.Wait()
	if deliver {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		r.link.Flush(ctx)
	}
}

// Close stops listening.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.begun:
	default:
		close(r.begun)
	}
	if r.proxy != nil {
		r.proxy.close()
	}
	for _, l := range r.held {
		l.close()
	}
	for _, l := range r.oneShot {
		l.cancel()
	}
	_ = r.resolver.Close()
}

// TakeOwnPorts returns the localhost ports on which the program has reached itself since the last call.
func (r *Relay) TakeOwnPorts() (ports []uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ports, r.ownPorts = r.ownPorts, nil
	return ports
}

func (r *Relay) noteOwn(port uint16) {
	if len(r.ownPorts) < maxOwnPorts && !slices.Contains(r.ownPorts, port) {
		r.ownPorts = append(r.ownPorts, port)
	}
}

// Dial answers the host's request for a connection to the program's server.
func (r *Relay) Dial(m protocol.Message, port uint16) {
	if conn := r.dialInside(port, localhost, netip.IPv6Loopback()); conn != nil {
		_ = r.link.Post(m.Answer(protocol.Accepted{}).With(conn))
	} else {
		_ = r.link.Post(m.Answer(protocol.Refused{}))
	}
}

// dialInside connects to a server of the program's own, if it has one on this port.
func (r *Relay) dialInside(port uint16, addresses ...netip.Addr) net.Conn {
	for _, address := range addresses {
		endpoint := netip.AddrPortFrom(address, port)
		r.mu.Lock()
		if l := r.held[endpoint]; l != nil && r.isShared(l) {
			r.release(l)
		}
		ours := r.held[endpoint] != nil || r.oneShot[endpoint] != nil
		r.mu.Unlock()
		if ours {
			continue
		}
		if file, err := r.dial(endpoint); err == nil {
			conn, _ := asConn(file)
			r.mu.Lock()
			r.noteOwn(port)
			r.mu.Unlock()
			return conn
		}
	}
	return nil
}

// Ports returns the ports on which the program listens.
func (r *Relay) Ports() (ports []uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ours := map[string]bool{}
	if r.proxy != nil {
		ours[r.proxy.inode()] = true
	}
	for _, l := range r.held {
		ours[l.inode()] = true
	}
	for _, l := range r.oneShot {
		ours[l.inode()] = true
	}
	for _, name := range []string{r.tables + "/tcp", r.tables + "/tcp6"} {
		table, _ := os.ReadFile(name)
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if row := strings.Fields(line); len(row) > inode && row[state] == listening && !ours[row[inode]] {
				_, hex, _ := strings.Cut(row[local], ":")
				port, _ := strconv.ParseUint(hex, 16, 16)
				ports = append(ports, uint16(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
