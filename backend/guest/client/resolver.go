package client

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/glovebox-sh/glovebox/internal/interior"
)

// maxNames is how many names one sandbox can resolve.
const maxNames = 1<<16 - 1

// A resolver answers one sandbox's DNS queries. It gives each allowed name an address in 127.128.0.0/16, so that a
// connection to that address can be judged and dialled by name.
type resolver struct {
	mu        sync.Mutex
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
}

// A resolution is a DNS message and, if it gives a name's address, where the program may go on to connect.
type resolution struct {
	message []byte
	address netip.Addr
	ports   []uint16
}

// answer reads a query, and fails if it is none.
func (r *resolver) answer(ctx context.Context, query []byte, network Network) (resolution, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || header.OpCode != 0 {
		return resolution{}, errors.New("not a DNS query")
	}
	question, err := parser.Question()
	if err != nil {
		return resolution{}, err
	}
	reply := dnsmessage.Message{Questions: []dnsmessage.Question{question}, Header: dnsmessage.Header{
		ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	var a resolution
	var record dnsmessage.ResourceBody
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	wantsAddress := question.Type == dnsmessage.TypeA
	switch {
	case name == "localhost" || name == interior.Hostname:
		if wantsAddress {
			record = &dnsmessage.AResource{A: localhost().As4()}
		}
	case strings.HasSuffix(name, ".arpa") && !wantsAddress:
		// Servers look up their own addresses and their clients'. That is no attempt to get out, so it is no denial.
		if record = r.pointer(name); record == nil {
			reply.RCode = dnsmessage.RCodeNameError
		}
	default:
		if ports := network.Resolve(ctx, name, wantsAddress); len(ports) == 0 {
			reply.RCode = dnsmessage.RCodeNameError
		} else if !wantsAddress {
			break
		} else if address, ok := r.addressOf(name); ok {
			a.address, a.ports, record = address, ports, &dnsmessage.AResource{A: address.As4()}
		} else {
			reply.RCode = dnsmessage.RCodeServerFailure
		}
	}
	if record != nil {
		about := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60}
		reply.Answers = []dnsmessage.Resource{{Header: about, Body: record}}
	}
	a.message, err = reply.Pack()
	return a, err
}

// addressOf returns a name's address, unless they have all been given away.
func (r *resolver) addressOf(name string) (_ netip.Addr, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if address, known := r.addresses[name]; known || len(r.names) == maxNames {
		return address, known
	}
	if r.names == nil {
		r.addresses, r.names = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	number := len(r.names) + 1
	address := netip.AddrFrom4([4]byte{127, 128, byte(number >> 8), byte(number)})
	r.addresses[name], r.names[address] = address, name
	return address, true
}

// hostAt returns the name that was given an address, or else the address.
func (r *resolver) hostAt(address string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	parsed, _ := netip.ParseAddr(address)
	if name, known := r.names[parsed]; known {
		return name
	}
	return address
}

// pointer returns the record for a name such as 1.0.128.127.in-addr.arpa, or nil.
func (r *resolver) pointer(reversed string) dnsmessage.ResourceBody {
	numbers := strings.Split(strings.TrimSuffix(reversed, ".in-addr.arpa"), ".")
	slices.Reverse(numbers)
	address := strings.Join(numbers, ".")
	host := r.hostAt(address)
	name, err := dnsmessage.NewName(host + ".")
	if host == address || err != nil {
		return nil
	}
	return &dnsmessage.PTRResource{PTR: name}
}
