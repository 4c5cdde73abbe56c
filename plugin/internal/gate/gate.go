// Package gate opens every connection that glovebox makes for a caller.
//
// Each one takes the same steps: parse the host once, match it against the
// rules, resolve it, check the addresses, and dial an address that was checked.
// http_request enters through [Gate.RoundTrip], programs through
// [Gate.ServeProxy] and [Gate.ServeDirect].
package gate

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/hint"
	"github.com/glovebox-sh/glovebox/policy"
)

// Config describes a Gate.
type Config struct {
	Network policy.Network
	// WhyClosed, if set, is the reason for every refusal. It is for a Network to which no rule can be added.
	WhyClosed string
	// Programs is set if the gate serves programs, not http_request.
	Programs bool
	// Secrets, if set, serve programs.
	Secrets Secrets
	// CAPEM holds certificates to trust beside the system's.
	CAPEM []byte
	// Listed mends the advice in refusals.
	Listed hint.Listed

	// These stand in for the system in tests; nil means the real thing. Dial
	// is given a checked address, or the host of an upstream proxy.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Getenv func(name string) string
}

// A Gate applies one policy, and shares connections with no other Gate. It is
// safe for concurrent use.
type Gate struct {
	config        Config
	roots         func() (*x509.CertPool, error)
	transport     *http.Transport
	headerTimeout time.Duration
}

// A Decision records that a destination was allowed or refused.
type Decision struct {
	// Target is host:port, or a name that was to be resolved, in bounded, printable ASCII.
	Target  string
	Allowed bool
	// Reason is one short line. For a refusal it says what would allow it.
	Reason string
}

// A Code names the step at which a connection failed.
type Code string

// The steps.
const (
	Invalid Code = "invalid"
	Denied  Code = "denied"
	DNS     Code = "dns"
	Connect Code = "connect"
	TLS     Code = "tls"
)

// An Error says why the gate made no connection.
type Error struct {
	Code    Code
	Message string
	// noTLS says that a server which took the connection did not answer in TLS.
	noTLS bool
}

func (e *Error) Error() string { return e.Message }

// maxMessage bounds an Error, which may quote a certificate or a proxy.
const maxMessage = 1000

func failure(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: inert.LineOf(fmt.Sprintf(format, args...), maxMessage)}
}

// New returns a Gate. It does no I/O.
func New(config Config) *Gate {
	if config.Programs {
		config.Network = config.Network.ForPrograms()
	}
	if config.Lookup == nil {
		config.Lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if config.Dial == nil {
		config.Dial = new(net.Dialer).DialContext
	}
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	g := &Gate{config: config, headerTimeout: 30 * time.Second}
	g.roots = sync.OnceValues(g.loadRoots)
	g.transport = g.newTransport()
	return g
}

// Close drops idle connections.
func (g *Gate) Close() { g.transport.CloseIdleConnections() }

// A route is a destination that passed the rules, and the way to it.
type route struct {
	to       policy.Endpoint
	addrs    []netip.Addr // the checked addresses, unless there is an upstream
	upstream *url.URL
	open     net.Conn // a connection that dialRun has made
}

// route decides whether to may be reached, and tells observe.
func (g *Gate) route(ctx context.Context, scheme string, to policy.Endpoint, observe func(Decision)) (*route, error) {
	r := &route{to: to}
	var verdict policy.Verdict
	if r.open, verdict = g.dialRun(ctx, to); verdict.Reason != "" {
		return r, g.report(observe, to.String(), verdict)
	}
	verdict = g.config.Network.CheckHost(to)
	var err error
	if verdict.Allowed {
		if r.upstream, err = g.upstream(scheme, to); r.upstream != nil {
			verdict = g.checkProxied(ctx, to, verdict)
		} else if err == nil {
			if r.addrs, err = g.resolve(ctx, to); err == nil {
				r.addrs, verdict = g.config.Network.CheckAddrs(to, r.addrs)
			}
		}
	}
	// A failed look-up is reported too: the query has left the machine.
	if refusal := g.report(observe, to.String(), verdict); refusal != nil {
		return nil, refusal
	}
	return r, err
}

// report gives a verdict to observe, which may be nil, and returns the error for it if it is a refusal.
func (g *Gate) report(observe func(Decision), target string, verdict policy.Verdict) error {
	if !verdict.Allowed && g.config.WhyClosed != "" {
		verdict.Reason = g.config.WhyClosed
	}
	verdict.Reason = g.config.Listed.Adjust(verdict.Reason)
	if observe != nil {
		observe(Decision{Target: target, Allowed: verdict.Allowed, Reason: verdict.Reason})
	}
	if !verdict.Allowed {
		return failure(Denied, "network access to %s denied: %s", target, verdict.Reason)
	}
	return nil
}

func (g *Gate) resolve(ctx context.Context, to policy.Endpoint) ([]netip.Addr, error) {
	if addrs := to.Addrs(); addrs != nil {
		return addrs, nil
	}
	answer, err := g.config.Lookup(ctx, to.Host())
	// The error's own text would give away the address of the host's resolver.
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound || err == nil && len(answer) == 0 {
		return nil, failure(DNS, "cannot resolve %s: no such host", to.Host())
	} else if err != nil {
		return nil, failure(DNS, "cannot resolve %s: this machine's DNS server gave no answer", to.Host())
	}
	addrs := make([]netip.Addr, len(answer))
	for i, addr := range answer {
		addrs[i] = addr.Unmap()
	}
	return addrs, nil
}

// checkProxied checks a name that an upstream proxy will resolve for itself.
// The proxy may pick any address, so all must pass. Many such networks have no
// outside DNS, and then the verdict on the name stands.
func (g *Gate) checkProxied(ctx context.Context, to policy.Endpoint, byName policy.Verdict) policy.Verdict {
	if g.config.Network.ProxyDNS {
		return byName
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	addrs, _ := g.resolve(ctx, to)
	network := g.config.Network
	network.FakeIP = true // a fake answer is never dialled here
	for _, addr := range addrs {
		if _, verdict := network.CheckAddrs(to, []netip.Addr{addr}); !verdict.Allowed {
			if to.Addrs() == nil {
				verdict.Reason += "; or, since a proxy is set and this machine's DNS may give another answer than " +
					"the proxy's, add --proxy-dns to leave resolving to the proxy"
			}
			return verdict
		}
	}
	return byName
}
