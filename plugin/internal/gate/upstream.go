package gate

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

// upstream returns the proxy that the host's environment names for a
// destination, with its port filled in, or nil.
func (g *Gate) upstream(scheme string, to policy.Endpoint) (*url.URL, error) {
	name, value := g.variable(scheme+"_proxy", "all_proxy")
	if value == "" || to.Loopback() {
		return nil, nil
	}
	// httpproxy only matches NO_PROXY: given a malformed proxy, it would go direct.
	_, noProxy := g.variable("no_proxy")
	exempt := httpproxy.Config{HTTPProxy: "proxy", NoProxy: normalizeNoProxy(noProxy)}
	if via, err := exempt.ProxyFunc()(&url.URL{Scheme: "http", Host: to.String()}); via == nil {
		return nil, err
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	// An @ after the host means that part of a password was taken for the host.
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") ||
		u.Scheme != "http" && u.Scheme != "https" && !isSOCKS(u) {
		return nil, failure(Connect, "%s is not a proxy URL; write http://, https:// or socks5:// "+
			"and then host:port, and percent-encode any password", name)
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort(u.Scheme)))
	return u, nil
}

// normalizeNoProxy rewrites NO_PROXY for httpproxy, so that .example.com covers example.com too.
func normalizeNoProxy(noProxy string) string {
	entries := strings.Fields(strings.ReplaceAll(noProxy, ",", " "))
	for i, entry := range entries {
		entries[i] = strings.Trim(entry, ".")
	}
	return strings.Join(entries, ",")
}

// variable returns the first of names that is set, in lower case or else in upper.
func (g *Gate) variable(names ...string) (name, value string) {
	for _, lower := range names {
		for _, name := range []string{lower, strings.ToUpper(lower)} {
			if value := strings.TrimSpace(g.config.Getenv(name)); value != "" {
				return name, value
			}
		}
	}
	return "", ""
}

func isSOCKS(u *url.URL) bool { return u.Scheme == "socks5" || u.Scheme == "socks5h" }

// dialUpstream connects to a proxy. The operator chose it, so no rule applies.
func (g *Gate) dialUpstream(ctx context.Context, u *url.URL) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := g.config.Dial(ctx, "tcp", u.Host)
	if _, ok := errors.AsType[*net.DNSError](err); ok { // Its text would name the resolver.
		return nil, failure(Connect, "cannot resolve the upstream proxy %s", u.Host)
	} else if err != nil {
		return nil, failure(Connect, "cannot connect to the upstream proxy %s: %v", u.Host, err)
	}
	if u.Scheme == "https" {
		return g.handshake(ctx, conn, u.Hostname())
	}
	return conn, nil
}

// tunnel opens a byte stream to the route's destination through its upstream.
func (g *Gate) tunnel(ctx context.Context, r *route) (net.Conn, error) {
	conn, err := g.dialUpstream(ctx, r.upstream)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	stream, status := conn, http.StatusOK
	if isSOCKS(r.upstream) {
		err = requestSOCKS(conn, r)
	} else {
		stream, status, err = requestCONNECT(conn, r)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err == nil && status/100 == 2 {
		return stream, nil
	}
	conn.Close()
	if err == nil {
		return nil, upstreamRefusal(r, status)
	}
	return nil, failure(Connect, "the upstream proxy %s did not connect to %s: %v", r.upstream.Host, r.to, err)
}

// upstreamRefusal quotes nothing that the proxy said, which may echo its password.
func upstreamRefusal(r *route, status int) error {
	hint := ""
	if status == http.StatusProxyAuthRequired {
		hint = "; put a valid user:password@ in the proxy variable"
	}
	return failure(Connect, "the upstream proxy %s answered %d %s for %s%s",
		r.upstream.Host, status, http.StatusText(status), r.to, hint)
}

func requestCONNECT(conn net.Conn, r *route) (stream net.Conn, status int, err error) {
	req := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Host: r.to.String()},
		Header: http.Header{"User-Agent": {"glovebox"}},
	}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		req.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := req.Write(conn); err != nil {
		return nil, 0, err
	}
	in := bufio.NewReader(io.LimitReader(conn, maxHeader))
	resp, err := http.ReadResponse(in, req) //nolint:bodyclose // What follows the header is the tunnel.
	if err != nil {
		return nil, 0, failure(Connect, "it sent no valid HTTP response")
	}
	return &tunnelConn{conn, io.MultiReader(io.LimitReader(in, int64(in.Buffered())), conn)}, resp.StatusCode, nil
}

// A tunnelConn first gives back the bytes that arrived with the proxy's answer.
type tunnelConn struct {
	net.Conn
	in io.Reader
}

func (c *tunnelConn) Read(p []byte) (int, error) { return c.in.Read(p) }
func (c *tunnelConn) CloseWrite() error          { return splice.CloseWrite(c.Conn) }
func (c *tunnelConn) Reset() error               { return splice.Reset(c.Conn) }

func requestSOCKS(conn net.Conn, r *route) error {
	var auth *proxy.Auth
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		auth = &proxy.Auth{User: user.Username(), Password: password}
	}
	dialer, err := proxy.SOCKS5("tcp", r.upstream.Host, auth, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", r.to.String())
	}
	return err
}

// dialled is a dialer whose connection is already open.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
