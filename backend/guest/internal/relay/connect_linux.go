package relay

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// arrivalTimeout is how long a connect that was let go on has to arrive, before we take it that its process has
	// died.
	arrivalTimeout = 30 * time.Second
	// maxServed bounds Relay.served.
	maxServed = 4096
)

// nameRange holds the addresses that the resolver gives to names.
var nameRange = netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 128}), 16)

// Connect takes a stopped connect if it is to an IP address, and answers it once the host has.
func (r *Relay) Connect(call *trap.Call) (taken bool) {
	endpoint, isIP := destination(call)
	if !isIP {
		return false
	}
	socket := fmt.Sprintf("/proc/%d/fd/%d", call.Pid, int32(call.Args[0]))
	var stat unix.Stat_t
	var name [32]byte
	_, _ = unix.Getxattr(socket, "system.sockprotoname", name[:])
	if endpoint.Port() == 0 || string(name[:3]) != "TCP" || unix.Stat(socket, &stat) != nil {
		_ = call.Continue()
	} else {
		go r.connect(call, endpoint, stat.Ino)
	}
	return true
}

func destination(call *trap.Call) (_ netip.AddrPort, isIP bool) {
	data, _ := call.Read(call.Args[1], min(int(uint32(call.Args[2])), unix.SizeofSockaddrInet6))
	var address netip.Addr
	switch {
	case len(data) >= 8 && binary.NativeEndian.Uint16(data) == unix.AF_INET:
		address = netip.AddrFrom4([4]byte(data[4:]))
	case len(data) >= 24 && binary.NativeEndian.Uint16(data) == unix.AF_INET6:
		address = netip.AddrFrom16([16]byte(data[8:])).Unmap()
	default:
		return netip.AddrPort{}, false
	}
	if address == netip.IPv4Unspecified() {
		address = localhost
	} else if address == netip.IPv6Unspecified() {
		address = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(data[2:])), true
}

func (r *Relay) connect(call *trap.Call, endpoint netip.AddrPort, inode uint64) {
	if <-r.begun; !r.direct || r.needsNoRelay(endpoint, inode) {
		_ = call.Continue()
		return
	}
	answer := r.ask(endpoint)
	if refused, _ := answer.Body.(protocol.Refused); refused.Busy {
		_ = call.Fail(unix.ENOBUFS)
		return
	} else if answer.Body != (protocol.Accepted{}) {
		_ = call.Fail(unix.ECONNREFUSED)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !call.Waiting() {
		r.handOver(answer, nil)
	} else if r.expect(endpoint, answer) == nil {
		r.markServed(inode)
		_ = call.Continue()
	} else if conn, err := r.replaceSocket(call); err == nil {
		// The sandbox lacks the address, or one of the program's servers has the port on every address.
		r.handOver(answer, conn)
	} else {
		r.handOver(answer, nil)
		r.unroutable(endpoint)
		_ = call.Fail(unix.ENETUNREACH)
	}
}

// needsNoRelay reports whether a connect is for a server in the sandbox, or has been served already: some clients
// connect again to learn how the first call went.
func (r *Relay) needsNoRelay(endpoint netip.AddrPort, inode uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.served, inode) || r.proxy != nil && endpoint == r.proxy.endpoint {
		return true
	}
	addresses := []netip.Addr{endpoint.Addr()}
	if isLocalhost(endpoint.Addr()) {
		// A server on either address counts for both, so that the host's is never taken for it.
		addresses = []netip.Addr{localhost, netip.IPv6Loopback()}
	}
	for _, address := range addresses {
		ours := r.oneShot[netip.AddrPortFrom(address, endpoint.Port())] != nil
		if !ours && !nameRange.Contains(address) && r.isInUse(address, endpoint.Port()) {
			r.noteOwn(endpoint.Port())
			return true
		}
	}
	return false
}

func (r *Relay) ask(endpoint netip.AddrPort) protocol.Message {
	question := protocol.Connect{Address: endpoint.Addr().String(), Port: endpoint.Port()}
	return r.link.Ask(context.Background(), protocol.Message{Body: question})
}

// handOver gives the host the connection that it accepted, or tells it that there is none.
func (r *Relay) handOver(accepted protocol.Message, conn net.Conn) {
	answer := accepted.Answer(protocol.Refused{})
	if conn != nil {
		answer = accepted.Answer(protocol.Accepted{}).With(conn)
	}
	r.arriving.Go(func() { _ = r.link.Post(answer) })
}

func (r *Relay) unroutable(endpoint netip.AddrPort) {
	_ = r.link.Send(protocol.Unroutable{Address: endpoint.Addr().String(), Port: endpoint.Port()})
}

func (r *Relay) markServed(inode uint64) {
	r.served = append(r.served[max(len(r.served)-maxServed, 0):], inode)
}

// A oneShotListener is open only from a connect until its connection has been accepted, since it takes a port from
// the program's own servers.
type oneShotListener struct {
	*listener
	// awaited has the host's answers whose connections have yet to arrive.
	awaited []protocol.Message
	timer   *time.Timer
	cancel  func()
}

// expect gives the host the next connection to endpoint.
func (r *Relay) expect(endpoint netip.AddrPort, accepted protocol.Message) error {
	if b := r.oneShot[endpoint]; b != nil {
		b.awaited = append(b.awaited, accepted)
		b.timer.Reset(arrivalTimeout)
		return nil
	}
	l, err := r.listen(endpoint, "")
	if err != nil {
		return err
	}
	b := &oneShotListener{listener: l, awaited: []protocol.Message{accepted}}
	b.cancel = func() {
		if b.closed {
			return
		}
		for _, accepted := range b.awaited {
			r.handOver(accepted, nil)
		}
		b.timer.Stop()
		b.close()
		delete(r.oneShot, endpoint)
	}
	b.take = func(conn net.Conn) {
		r.handOver(b.awaited[0], conn)
		if b.awaited = b.awaited[1:]; len(b.awaited) == 0 {
			b.cancel()
		}
	}
	b.timer = time.AfterFunc(arrivalTimeout, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		b.cancel()
	})
	r.oneShot[endpoint] = b
	r.acceptFrom(l)
	return nil
}

// BeforeBind closes the one-shot listeners whose connections have come, in case the program wants one of their ports.
func (r *Relay) BeforeBind() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.oneShot {
		_ = b.acceptAll()
	}
}

// replaceSocket ends the call with a connected socket in place of the program's, and returns its other end.
func (r *Relay) replaceSocket(call *trap.Call) (net.Conn, error) {
	number := int(int32(call.Args[0]))
	facts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", call.Pid, number))
	_, octal, _ := strings.Cut(string(facts), "flags:\t")
	octal, _, _ = strings.Cut(octal, "\n")
	flags, _ := strconv.ParseInt(octal, 8, 64)

	l, err := r.listen(netip.AddrPortFrom(localhost, 0), "")
	if err != nil {
		return nil, err
	}
	defer l.close()
	file, err := r.dial(l.endpoint)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	theirs := int(file.Fd())
	_ = unix.SetsockoptInt(theirs, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = unix.SetNonblock(theirs, flags&unix.O_NONBLOCK != 0)
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, 1000)
	ours, _, err := unix.Accept4(l.fd, unix.SOCK_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if err := call.ReplaceFD(number, theirs, flags&unix.O_CLOEXEC != 0); err != nil {
		_ = unix.Close(ours)
		return nil, err
	}
	var stat unix.Stat_t
	_ = unix.Fstat(theirs, &stat)
	r.markServed(stat.Ino)
	_ = call.Return(0)
	return asConn(os.NewFile(uintptr(ours), "socket"))
}
