package gate

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/policy"
)

// Endpoint returns the destination of an http or https URL.
func Endpoint(u *url.URL) (policy.Endpoint, error) {
	if u.Scheme != "http" && u.Scheme != "https" {
		return policy.Endpoint{}, failure(Invalid, "the URL must start with http:// or https://")
	}
	to, err := policy.ParseEndpoint(u.Hostname(), cmp.Or(u.Port(), defaultPort(u.Scheme)))
	if err != nil {
		return to, failure(Invalid, "%v", err)
	}
	return to, nil
}

func defaultPort(scheme string) string {
	switch scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	}
	return "1080" // SOCKS
}

// RoundTrip sends one request, if the rules allow it, and follows no redirect.
// It neither asks for compression nor undoes it. A failure to connect is an
// [*Error]. observe may be nil.
func (g *Gate) RoundTrip(req *http.Request, observe func(Decision)) (*http.Response, error) {
	to, err := Endpoint(req.URL)
	if err != nil {
		return nil, err
	}
	r, err := g.route(req.Context(), req.URL.Scheme, to, observe)
	if err != nil {
		return nil, err
	}
	return g.send(req, r)
}

type routeKey struct{}

func routeOf(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }

func (g *Gate) send(req *http.Request, r *route) (*http.Response, error) {
	req = req.Clone(context.WithValue(req.Context(), routeKey{}, r))
	// The server and any upstream proxy hear only the host that was judged.
	req.URL.Host = strings.TrimSuffix(r.to.String(), ":"+defaultPort(req.URL.Scheme))
	req.Host, req.URL.User = "", nil
	if r.open != nil {
		return g.sendOnOpen(req, r)
	}
	resp, err := g.transport.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusProxyAuthRequired && req.URL.Scheme == "http" && r.forwarded() {
		resp.Body.Close()
		return nil, upstreamRefusal(r, resp.StatusCode)
	}
	return resp, err
}

// forwarded reports whether plain HTTP goes to an upstream as it is. Many
// proxies refuse to tunnel to port 80.
func (r *route) forwarded() bool { return r.upstream != nil && !isSOCKS(r.upstream) }

// newTransport returns a transport that dials the route in a request's
// context, and never the address that it worked out itself.
func (g *Gate) newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) {
			if r := routeOf(req.Context()); req.URL.Scheme == "http" && r.forwarded() {
				// dialUpstream adds TLS where the proxy needs it.
				return &url.URL{Scheme: "http", Host: r.upstream.Host, User: r.upstream.User}, nil
			}
			return nil, nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			r := routeOf(ctx)
			if r.forwarded() {
				return g.dialUpstream(ctx, r.upstream)
			}
			return g.connect(ctx, r)
		},
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			r := routeOf(ctx)
			conn, err := g.connect(ctx, r)
			if err != nil {
				return nil, err
			}
			return g.handshake(ctx, conn, r.to.Host(), "h2", "http/1.1")
		},
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 256 << 10,
		MaxIdleConns:           32,
		MaxIdleConnsPerHost:    8,
		IdleConnTimeout:        time.Minute,
	}
}
