package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
)

// A Rule names network destinations: a host, the subdomains of a host
// (*.host), an address or a CIDR range, with an optional port or range of ports.
// Without one it allows 80 and 443, and denies every port. localhost and 127.0.0.1
// mean the same. The zero Rule matches nothing.
type Rule struct {
	name     string
	wildcard bool
	prefix   netip.Prefix
	// The ports run from first to last. Both are 0 if the rule names none.
	first, last uint16
}

// ParseRule reads a rule such as "example.com", "*.example.com:8443",
// "10.0.0.0/8:5432", "localhost:8000-8099" or "[::1]:8000".
func ParseRule(text string) (Rule, error) {
	rule, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		if strings.Contains(text, "@") {
			text = "…" + text[strings.LastIndex(text, "@"):] // it may hold a password
		}
		return Rule{}, fmt.Errorf("network rule %.100q: %w", text, err)
	}
	return rule, nil
}

func parseRule(text string) (rule Rule, err error) {
	if strings.Contains(text, "://") {
		if u, err := url.Parse(text); err == nil && u.Host != "" {
			return rule, fmt.Errorf("a rule is a host, not a URL; write %.100q", u.Host)
		}
		return rule, errors.New("a rule is a host, not a URL; write it like example.com:8443")
	}
	if strings.Contains(text, ",") {
		return rule, errors.New("a rule names one host; give each host a rule of its own")
	}
	host, port, hasPort := cutPort(text)
	if hasPort {
		if rule.first, rule.last, err = parsePorts(port); err != nil {
			return rule, err
		}
	}
	switch {
	case host == "*" || host == "*.":
		return rule, errors.New("* alone is not a rule; " +
			"use --public-net all to open every public address, or none to close them")
	case strings.HasPrefix(host, "."):
		return rule, fmt.Errorf("for subdomains, write %.100q", "*"+text)
	case strings.Contains(host, "/"):
		rule.prefix, err = parseRange(host)
		return rule, err
	}
	host, rule.wildcard = strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") {
		return rule, errors.New("* can only be the whole first label, as in *.example.com; " +
			"for addresses, write a range like 10.0.0.0/8")
	}
	name, addr, err := parseHost(host)
	switch {
	case err != nil:
		return rule, fmt.Errorf("%w; write example.com, *.example.com, 10.0.0.5 or 10.0.0.0/8, "+
			"with an optional :port", err)
	case name != "":
		rule.name = name
	case rule.wildcard:
		return rule, errors.New("an address has no subdomains; write a range like 10.0.0.0/8")
	case !strings.Contains(host, ":") && strings.TrimSuffix(host, ".") != addr.String():
		// 010.0.0.1 is 8.0.0.1, and 8080 is 0.0.31.144: seldom what was meant.
		return rule, fmt.Errorf("this reads as the address %s; "+
			"write an address as four decimal numbers, and a port after a colon", addr)
	default:
		rule.prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	return rule, nil
}

func parsePorts(text string) (first, last uint16, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if first, err = parsePort(from); err != nil || !isRange {
		return first, first, err
	}
	if last, err = parsePort(to); err == nil && last < first {
		err = fmt.Errorf("a range of ports starts with the lower one; write %d-%d", last, first)
	}
	return first, last, err
}

// cutPort splits off a port, leaving the colons of a bare IPv6 address alone.
func cutPort(text string) (host, port string, found bool) {
	i := strings.LastIndexByte(text, ':')
	if i < 0 || strings.Contains(text[i:], "]") {
		return text, "", false
	}
	if host = text[:i]; strings.Contains(host, ":") && !strings.ContainsAny(host, "]/") {
		return text, "", false
	}
	return host, text[i+1:], true
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.NewReplacer("[", "", "]", "").Replace(text))
	if err != nil {
		return prefix, errors.New("a rule has no path; write the host alone, or a range like 10.0.0.0/8")
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	if prefix != prefix.Masked() {
		return prefix, fmt.Errorf("write %s for the whole range, or %s for one address", prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

// String returns the rule in canonical form, which ParseRule reads back.
func (r Rule) String() string {
	host := r.name
	switch {
	case r.wildcard:
		host = "*." + host
	case r.prefix.IsSingleIP():
		host = r.prefix.Addr().String()
	case r.prefix.IsValid():
		host = r.prefix.String()
	}
	if r.first == 0 {
		return host
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if r.last > r.first {
		return fmt.Sprintf("%s:%d-%d", host, r.first, r.last)
	}
	return fmt.Sprintf("%s:%d", host, r.first)
}

// Matches reports whether the rule, read as one that allows, names e as it is
// spelled. An address rule matches no name but localhost, whatever that resolves to.
func (r Rule) Matches(e Endpoint) bool {
	return r.allowsPort(e.port) && (r.hasName(e.name) || r.hasAddr(e.addr))
}

func (r Rule) allowsPort(port uint16) bool {
	return r.namesPort(port) || r.first == 0 && (port == 80 || port == 443)
}

func (r Rule) namesPort(port uint16) bool { return r.first <= port && port <= r.last }

// isLocalhost reports whether the rule is for this machine, which it then covers by name and on both its addresses.
func (r Rule) isLocalhost() bool {
	return r.name == "localhost" && !r.wildcard || r.prefix.IsSingleIP() && r.prefix.Addr() == loopback4()
}

// deniesPort is wider than allowsPort, or --public-net would leave a denied
// host open on its other ports.
func (r Rule) deniesPort(port uint16) bool { return r.namesPort(port) || r.first == 0 }

func (r Rule) hasName(name string) bool {
	if r.wildcard {
		return strings.HasSuffix(name, "."+r.name)
	}
	return name != "" && name == r.name || name == "localhost" && r.isLocalhost()
}

func (r Rule) hasAddr(addr netip.Addr) bool {
	if r.isLocalhost() {
		return reached(addr) == loopback4() || reached(addr) == netip.IPv6Loopback()
	}
	return r.prefix.Contains(addr.Unmap().WithZone("")) || r.prefix.Contains(reached(addr))
}

// namesClosed reports whether the rule singles out addr, which is not public.
// A range that merely sweeps it up, as 0.0.0.0/0 does, is taken to mean the
// public addresses in it.
func (r Rule) namesClosed(addr netip.Addr) bool {
	const widestClosedRange = 7 // fc00::/7
	if r.isLocalhost() {
		return r.hasAddr(addr)
	}
	return r.hasAddr(addr) && r.prefix.Bits() >= widestClosedRange && classify(r.prefix.Addr()) == classify(addr)
}
