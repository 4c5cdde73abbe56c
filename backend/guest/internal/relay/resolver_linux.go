package relay

import (
	"context"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// maxQueries bounds the queries that await the host. A client asks again for one that was dropped.
const maxQueries = 256

// serveQueries passes the programs' DNS queries to the host, which reads and answers them.
func (r *Relay) serveQueries() {
	// The sandbox's /etc/resolv.conf names this address.
	fd, err := r.bind(unix.SOCK_DGRAM, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 53}), 53), "")
	if err != nil {
		return // This backend keeps low ports for root, so no name resolves.
	}
	r.resolver = os.NewFile(uintptr(fd), "resolver")
	raw, _ := r.resolver.SyscallConn()
	slots := make(chan struct{}, maxQueries)
	go raw.Read(func(uintptr) bool { //nolint:errcheck // it ends with Close
		for query := make([]byte, protocol.MaxQuery); ; {
			n, client, err := unix.Recvfrom(fd, query, 0)
			if err != nil {
				return false
			}
			select {
			case slots <- struct{}{}:
				go func(query []byte) {
					if answer := r.resolve(query); answer != nil {
						_ = raw.Control(func(uintptr) { _ = unix.Sendto(fd, answer, 0, client) })
					}
					<-slots
				}(slices.Clone(query[:n]))
			default:
			}
		}
	})
}

func (r *Relay) resolve(query []byte) []byte {
	answer := r.link.Ask(context.Background(), protocol.Message{Body: protocol.Query{Message: query}})
	resolution, _ := answer.Body.(protocol.Resolution)
	if address, err := netip.ParseAddr(resolution.Address); err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.hold(address, resolution.Ports)
	}
	return resolution.Message
}
