package gate

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

// Runs returns the other run that a caller reaches on a port, or nil. An error says why one that listens there is
// not to be reached.
type Runs func(ctx context.Context, port uint16) (*Run, error)

// A Run is a program in another sandbox.
type Run struct {
	ID string
	// Dial returns nil if it no longer listens.
	Dial func() Conn
}

type runsKey struct{}

// WithRuns returns a context in which localhost may mean another run. runs may be nil.
func WithRuns(ctx context.Context, runs Runs) context.Context {
	return context.WithValue(ctx, runsKey{}, runs)
}

var anyLocalPort = sync.OnceValue(func() []policy.Rule {
	rule, _ := policy.ParseRule("localhost:1-65535")
	return []policy.Rule{rule}
})

// dialRun decides on a port of localhost on which another run listens. That needs no rule, but one can deny it, and a
// server of the host's that a rule names comes first. It returns the zero Verdict if no run has a part in the matter.
func (g *Gate) dialRun(ctx context.Context, to policy.Endpoint) (net.Conn, policy.Verdict) {
	runs, _ := ctx.Value(runsKey{}).(Runs)
	rules := policy.Network{Allow: anyLocalPort(), Deny: g.config.Network.Deny, Public: policy.PublicNone}
	if runs == nil || !to.Loopback() || !rules.CheckHost(to).Allowed {
		return nil, policy.Verdict{}
	}
	run, err := runs(ctx, to.Port())
	if run == nil && err == nil {
		return nil, policy.Verdict{}
	}
	if addrs, byRule := g.config.Network.CheckAddrs(to, to.Addrs()); byRule.Allowed {
		if conn, err := g.dialFirst(ctx, addrs, to.Port()); err == nil {
			return conn, byRule
		}
	}
	if err != nil {
		return nil, policy.Verdict{Reason: err.Error()}
	}
	if conn := run.Dial(); conn != nil {
		return runConn{conn}, policy.Verdict{Allowed: true, Reason: "run " + run.ID + " listens there"}
	}
	return nil, policy.Verdict{}
}

// sendOnOpen uses a transport of its own, so that no other caller's request is given the connection afterwards.
func (g *Gate) sendOnOpen(req *http.Request, r *route) (*http.Response, error) {
	transport := g.newTransport()
	transport.DisableKeepAlives = true
	resp, err := transport.RoundTrip(req)
	if err != nil {
		r.open.Close()
	}
	return resp, err
}

// A runConn is enough of a net.Conn for net/http, which ends a request by closing it.
type runConn struct{ Conn }

func (c runConn) Reset() error                   { return splice.Reset(c.Conn) }
func (runConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (runConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (runConn) SetDeadline(time.Time) error      { return nil }
func (runConn) SetReadDeadline(time.Time) error  { return nil }
func (runConn) SetWriteDeadline(time.Time) error { return nil }
