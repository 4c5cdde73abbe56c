package gate

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxOpenPorts bounds the ports of one host that a guest is told to listen on.
const maxOpenPorts = 256

// A DirectConn is a connection that a program makes without a proxy.
type DirectConn interface {
	Conn
	// Accept lets the program's connect succeed.
	Accept() error
	// Reset closes the connection with an error.
	Reset() error
}

// ServeDirect joins conn to a destination, if the rules allow it, and closes conn. It returns why there was no
// connection, if so. It calls observe before the program can learn the decision.
func (g *Gate) ServeDirect(ctx context.Context, conn DirectConn, to policy.Endpoint, observe func(Decision)) error {
	defer conn.Close()
	// The program's thread is stopped until Accept, even for a socket that does not block. So only this machine,
	// which answers at once, is dialled first.
	secure, hasSecret := g.secretEndpoint(to)
	if verdict := g.config.Network.CheckHost(secure); hasSecret && !verdict.Allowed {
		_ = conn.Reset()
		return g.report(observe, secure.String(), verdict)
	}
	early := hasSecret || !to.Loopback() && g.config.Network.CheckHost(to).Allowed
	if early {
		_ = conn.Accept()
	}
	var in io.Reader = conn
	if hasSecret {
		buffered := bufio.NewReader(conn)
		if in = buffered; !startsTLS(buffered) {
			return g.serveHTTP(ctx, conn, in, &to, observe)
		}
	}
	server, err := g.open(ctx, to, observe)
	if err != nil {
		defer conn.Reset() //nolint:errcheck // The program may have gone.
		return cmp.Or(ctx.Err(), err)
	}
	if !early {
		_ = conn.Accept()
	}
	splice.Join(ctx, conn, in, server)
	return nil
}

// Resolve returns the ports on which a program may reach a name. It returns none if no rule lets the name through, and
// then does not look it up. If lookUp is set, it also fails for a name that does not exist.
func (g *Gate) Resolve(ctx context.Context, name string, lookUp bool, observe func(Decision)) ([]uint16, error) {
	to, err := policy.ParseEndpoint(name, "443")
	if err != nil || to.Host() != name {
		return nil, failure(Invalid, "%.100q is not a host name", name)
	}
	ports := g.OpenPorts(to)
	if len(ports) == 0 {
		verdict := g.config.Network.CheckHost(to)
		if reason, namesPort := strings.CutSuffix(verdict.Reason, ":443"); namesPort {
			verdict.Reason = reason + ", with :PORT unless that is 80 or 443"
		}
		return nil, g.report(observe, name, verdict)
	}
	// An upstream proxy resolves names itself, often where this machine cannot.
	if upstream, _ := g.upstream("https", to); !lookUp || upstream != nil || to.Addrs() != nil {
		return ports, nil
	}
	_ = g.report(observe, name, policy.Verdict{Allowed: true, Reason: "looked up, since a rule lets it through"})
	if _, err := g.resolve(ctx, to); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return ports, nil
}

// OpenPorts returns the ports on which the rules let a program reach to's host, or the first few hundred.
func (g *Gate) OpenPorts(to policy.Endpoint) []uint16 {
	ports := g.config.Network.OpenPorts(to, maxOpenPorts)
	if _, hasSecret := g.secretEndpoint(to); hasSecret && slices.Contains(ports, 443) && !slices.Contains(ports, 80) {
		ports = append(ports, 80)
	}
	return ports
}

// Unroutable reports a connection that a sandbox could not bring to the gate.
func (g *Gate) Unroutable(to policy.Endpoint, observe func(Decision)) {
	verdict := g.config.Network.CheckHost(to)
	if verdict.Allowed {
		verdict = policy.Verdict{Reason: "the rules allow it, but this sandbox can route only to localhost and to " +
			"names, on ports that a rule lists; use such a rule, or a client that reads HTTP_PROXY and HTTPS_PROXY"}
	}
	_ = g.report(observe, to.String(), verdict)
}
