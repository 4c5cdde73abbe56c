package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Public says who may reach any public address without a rule.
type Public string

// The values of Public. The empty value means PublicHTTPRequest.
const (
	PublicNone        Public = "none"
	PublicHTTPRequest Public = "http_request"
	PublicAll         Public = "all"
)

// ParsePublic reads a Public in any letter case.
func ParsePublic(text string) (Public, error) {
	switch public := Public(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_")); public {
	case PublicNone, PublicHTTPRequest, PublicAll:
		return public, nil
	}
	return "", fmt.Errorf("%.100q does not say who may reach public addresses; use none, http_request or all", text)
}

// Network decides which destinations may be reached. Its methods answer for
// http_request; use ForPrograms for programs.
type Network struct {
	// Deny wins over Allow and over Public.
	Allow, Deny []Rule
	Public      Public
	// FakeIP treats an answer from 198.18.0.0/15 as a public address. It has
	// no effect on a literal address.
	FakeIP bool
	// ProxyDNS leaves a name that goes to an upstream proxy unresolved here, so
	// that only the rules for names apply to it.
	ProxyDNS bool
}

// A Verdict is a network decision.
type Verdict struct {
	Allowed bool
	// Reason is one short line. For a refusal it says what would allow it.
	Reason string
}

// ForPrograms returns the Network that holds for programs.
func (n Network) ForPrograms() Network {
	if n.Public != PublicAll {
		n.Public = PublicNone
	}
	return n
}

// Closed reports whether nothing at all is allowed.
func (n Network) Closed() bool { return len(n.Allow) == 0 && !n.public() }

func (n Network) public() bool {
	return n.Public == "" || n.Public == PublicHTTPRequest || n.Public == PublicAll
}

// CheckHost decides what can be decided without DNS. A name that it refuses
// must not be looked up, since a query carries data out; for that reason an
// address rule alone lets no name through. A name that it allows must still
// pass CheckAddrs.
func (n Network) CheckHost(e Endpoint) Verdict {
	if addrs := e.Addrs(); addrs != nil {
		_, verdict := n.CheckAddrs(e, addrs)
		return verdict
	}
	if verdict, denied := n.denial(e, nil); denied {
		return verdict
	}
	return n.checkPublic(e, netip.Addr{})
}

// OpenPorts returns the ports on which CheckHost allows e's host, up to limit of them. Of the ports that only
// Public opens, it returns 443 and 80.
func (n Network) OpenPorts(e Endpoint, limit int) (ports []uint16) {
	try := func(port uint16) {
		e.port = port
		if len(ports) < limit && !slices.Contains(ports, port) && n.CheckHost(e).Allowed {
			ports = append(ports, port)
		}
	}
	try(443)
	try(80)
	for _, rule := range n.Allow {
		if rule.hasName(e.name) || slices.ContainsFunc(e.Addrs(), rule.hasAddr) {
			for port := max(1, int(rule.first)); port <= int(rule.last) && len(ports) < limit; port++ {
				try(uint16(port))
			}
		}
	}
	return ports
}

// CheckAddrs returns those of e's addresses that may be dialled. It returns
// none if a deny rule matches any of them.
func (n Network) CheckAddrs(e Endpoint, addrs []netip.Addr) ([]netip.Addr, Verdict) {
	if verdict, denied := n.denial(e, addrs); denied {
		return nil, verdict
	}
	var allowed []netip.Addr
	verdict := Verdict{Reason: "the host has no address"}
	for i, addr := range addrs {
		v := n.checkAddr(e, addr)
		if v.Allowed {
			allowed = append(allowed, addr)
		}
		// Of several refusals, a fake address explains the most.
		if !verdict.Allowed && (i == 0 || v.Allowed || isFakeIP(addr)) {
			verdict = v
		}
	}
	return allowed, verdict
}

func (n Network) denial(e Endpoint, addrs []netip.Addr) (Verdict, bool) {
	for _, rule := range n.Deny {
		if rule.deniesPort(e.port) && (rule.hasName(e.name) || slices.ContainsFunc(addrs, rule.hasAddr)) {
			return Verdict{Reason: fmt.Sprintf("it matches --deny-net %s, which would have to be removed", rule)}, true
		}
	}
	return Verdict{}, false
}

// checkPublic decides for a public address, or for a name not yet looked up.
func (n Network) checkPublic(e Endpoint, addr netip.Addr) Verdict {
	for _, rule := range n.Allow {
		if rule.allowsPort(e.port) && (rule.hasName(e.name) || rule.hasAddr(addr)) {
			return allowedBy(rule)
		}
	}
	if n.public() {
		return Verdict{Allowed: true, Reason: "allowed by --public-net"}
	}
	return Verdict{Reason: fmt.Sprintf("no rule allows it; add --allow-net %s", e)}
}

func (n Network) checkAddr(e Endpoint, addr netip.Addr) Verdict {
	class, fake := classify(addr), e.name != "" && isFakeIP(addr)
	if class == addrPublic || fake && n.FakeIP {
		return n.checkPublic(e, addr)
	}
	for _, rule := range n.Allow {
		if rule.allowsPort(e.port) && (!rule.wildcard && rule.hasName(e.name) || rule.namesClosed(addr)) {
			return allowedBy(rule)
		}
	}
	switch {
	case fake:
		return Verdict{Reason: fmt.Sprintf("it resolves to %s, in the range 198.18.0.0/15 "+
			"that fake-IP VPNs such as Clash use; add --fake-ip, or --allow-net %s", addr, e)}
	case e.name != "":
		return Verdict{Reason: fmt.Sprintf("it resolves to the %s address %s; add --allow-net %s",
			class, addr.WithZone(""), e)}
	}
	return Verdict{Reason: fmt.Sprintf("it is a %s address; add --allow-net %s", class, e)}
}

func allowedBy(rule Rule) Verdict {
	return Verdict{Allowed: true, Reason: "allowed by --allow-net " + rule.String()}
}
