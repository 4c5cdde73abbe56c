package relay

// Where a connect cannot be stopped, as under gVisor, the guest listens ahead at each endpoint that a rule allows.

import (
	"context"
	"net"
	"net/netip"
	"strconv"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/splice"
)

const maxHeld = 1024

// A heldListener has a port from the first moment that it could be needed, until the program wants it.
type heldListener struct {
	*listener
	// shareable says that the kernel lets a server of the program's listen beside us.
	shareable bool
}

// isShared reports whether the program has started a server here.
func (r *Relay) isShared(l *heldListener) bool {
	return l.shareable &&
		(r.isInUse(l.endpoint.Addr(), l.endpoint.Port()) || r.isInUse(netip.IPv4Unspecified(), l.endpoint.Port()))
}

// hold listens on each of the ports that is free.
func (r *Relay) hold(address netip.Addr, ports []uint16) {
	for _, port := range ports {
		endpoint := netip.AddrPortFrom(address, port)
		if r.held[endpoint] != nil || len(r.held) == maxHeld {
			continue
		}
		// With a device, gVisor lets a server that sets SO_REUSEADDR have the port too, though connections come to us.
		l, err := r.listen(endpoint, "lo")
		if err != nil {
			continue
		}
		held := &heldListener{l, isLocalhost(address) && !r.isInUse(address, port)}
		l.take = func(client net.Conn) {
			shared := r.isShared(held)
			r.arriving.Go(func() { r.passOn(client, endpoint, shared) })
		}
		r.held[endpoint] = held
		r.acceptFrom(l)
	}
}

// passOn leads a connection to the program's own server if the endpoint is shared, and otherwise to the host.
func (r *Relay) passOn(client net.Conn, endpoint netip.AddrPort, shared bool) {
	if !shared {
		if answer := r.ask(endpoint); answer.Body == (protocol.Accepted{}) {
			_ = r.link.Post(answer.Answer(protocol.Accepted{}).With(client))
			return
		}
	} else if server := r.dialInside(endpoint.Port(), localhost, netip.IPv6Loopback()); server != nil {
		go func() {
			defer client.Close()
			splice.Join(context.Background(), client, client, server)
		}()
		return
	}
	_ = splice.Reset(client)
}

func (r *Relay) release(l *heldListener) {
	_ = l.acceptAll()
	l.close()
	delete(r.held, l.endpoint)
	r.released[l.endpoint] = true
}

// Hear acts on what the shim's gb_sockets.py says that a Python program is about to do.
func (r *Relay) Hear(action, portText, addressText string) {
	number, _ := strconv.ParseUint(portText, 10, 16)
	port := uint16(number)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch action {
	case "release":
		for endpoint, l := range r.held {
			if endpoint.Port() == port {
				r.release(l)
			}
		}
	case "retake":
		for endpoint := range r.released {
			if endpoint.Port() == port {
				r.hold(endpoint.Addr(), []uint16{port})
			}
		}
	case "own":
		r.noteOwn(port)
	case "unroutable":
		if address, err := netip.ParseAddr(addressText); err == nil && r.direct {
			r.unroutable(netip.AddrPortFrom(address, port))
		}
	}
}
