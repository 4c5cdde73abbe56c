package gate

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/policy"
)

// Jobs connects to the port of one of the caller's jobs. It returns nil if none of them listens there.
type Jobs func(ctx context.Context, port uint16) Conn

type jobsKey struct{}

// WithJobs returns a context in which localhost means jobs before it means this machine. jobs may be nil.
func WithJobs(ctx context.Context, jobs Jobs) context.Context {
	return context.WithValue(ctx, jobsKey{}, jobs)
}

var anyLocalPort = sync.OnceValue(func() []policy.Rule {
	rule, _ := policy.ParseRule("localhost:1-65535")
	return []policy.Rule{rule}
})

// dialJob returns a connection to the caller's job that listens at to, or nil. That needs no rule, but one can deny it.
func (g *Gate) dialJob(ctx context.Context, to policy.Endpoint) net.Conn {
	jobs, _ := ctx.Value(jobsKey{}).(Jobs)
	if jobs == nil || !to.Loopback() {
		return nil
	}
	rules := policy.Network{Allow: anyLocalPort(), Deny: g.config.Network.Deny, Public: policy.PublicNone}
	if !rules.CheckHost(to).Allowed {
		return nil
	}
	if conn := jobs(ctx, to.Port()); conn != nil {
		return jobConn{conn}
	}
	return nil
}

// sendToJob uses a transport of its own, so that no other caller's request is given the connection afterwards.
func (g *Gate) sendToJob(req *http.Request, r *route) (*http.Response, error) {
	transport := g.newTransport()
	transport.DisableKeepAlives = true
	resp, err := transport.RoundTrip(req)
	if err != nil {
		r.job.Close()
	}
	return resp, err
}

// A jobConn is enough of a net.Conn for net/http, which ends a request by closing it.
type jobConn struct{ Conn }

func (c jobConn) Reset() error                   { return reset(c.Conn) }
func (jobConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (jobConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (jobConn) SetDeadline(time.Time) error      { return nil }
func (jobConn) SetReadDeadline(time.Time) error  { return nil }
func (jobConn) SetWriteDeadline(time.Time) error { return nil }
