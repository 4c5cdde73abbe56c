package guest

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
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

// StopConnections has a guest that is not to [Watch] writes still stop at each connect, as one that watches does.
func StopConnections(spec *backend.Spec) {
	spec.Env = append(slices.Clip(spec.Env), guestPrefix+"WATCH=connect")
}

// networkFields returns what the request tells the guest of its Network.
func (s *Sandbox) networkFields(ctx context.Context, network Network) []string {
	if network == nil {
		return nil
	}
	list := []string{"network=1"}
	if !s.stopsConnections {
		if ports, wanted := network.LocalPorts(ctx); wanted {
			list = append(list, "hold="+placeList(localhost(), ports))
		}
	}
	return list
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// placeList spells an address and its ports for the guest.
func placeList(address netip.Addr, ports []uint16) string {
	list := address.AppendTo(nil)
	for _, port := range ports {
		list = fmt.Appendf(list, " %d", port)
	}
	return string(list)
}

// server returns what serves a stream that has this opening, or nil.
func (r *run) server(s *Sandbox, opening string) func(context.Context, *Conn) {
	service, detail, _ := strings.Cut(opening, " ")
	address, port, _ := strings.Cut(detail, " ")
	switch {
	case opening == "":
		return r.Proxy
	case r.Network == nil || len(detail) > maxQuery:
	case service == "connect":
		return func(ctx context.Context, conn *Conn) { r.Network.Connect(ctx, conn, s.names.hostAt(address), port) }
	case service == "unroutable":
		return func(context.Context, *Conn) { r.Network.Unroutable(s.names.hostAt(address), port) }
	case service == "query":
		return func(ctx context.Context, conn *Conn) {
			answer, err := s.names.answer(ctx, []byte(detail), r.Network)
			if err != nil {
				return
			}
			places := ""
			if len(answer.ports) > 0 && !s.stopsConnections {
				places = placeList(answer.address, answer.ports)
			}
			_ = r.channel.send('Y', conn.stream, append([]byte(places+"\n"), answer.message...))
		}
	}
	return nil
}
