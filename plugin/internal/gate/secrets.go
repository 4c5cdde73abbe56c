package gate

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

// Secrets adds credentials to the plain HTTP requests of programs, which never see them.
type Secrets interface {
	// Serve reports whether there is a credential for a destination.
	Serve(to policy.Endpoint) bool
	// Send adds it to req, calls send, and returns a response or an error with no secret in it. It tells observe of
	// a request that it refuses.
	Send(req *http.Request, to policy.Endpoint, send Sender, observe func(Decision)) (*http.Response, error)
}

// A Sender sends one request.
type Sender func(*http.Request) (*http.Response, error)

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// signedFor returns where a program's plain request for to is sent with a credential, if there is one.
func (g *Gate) signedFor(to policy.Endpoint) (_ policy.Endpoint, signed bool) {
	if g.config.Secrets == nil || to.Host() == "" {
		return to, false
	}
	if to.Port() == 80 && !to.Loopback() {
		to, _ = policy.ParseEndpoint(to.Host(), "443")
	}
	return to, g.config.Secrets.Serve(to)
}

// forwardSigned relays one request over HTTPS, with its credential.
func (g *Gate) forwardSigned(conn Conn, req *http.Request, to policy.Endpoint, observe func(Decision)) error {
	// What follows a switch of protocols could echo the secret in a form that cannot be masked.
	if strings.EqualFold(req.Header.Get("Upgrade"), "websocket") {
		return g.tell(observe, to.String(), policy.Verdict{Reason: "a secret is bound to it, so it is not reached in " +
			"clear text, and a WebSocket gets no secret; use wss://"})
	}
	fitForForwarding(conn, req)
	// A job that took the port of the secret's host would be sent the secret.
	req = req.Clone(WithRuns(req.Context(), nil))
	send := func(req *http.Request) (*http.Response, error) {
		r, err := g.route(req.Context(), "https", to, observe)
		if err != nil {
			return nil, err
		}
		req.URL.Scheme = "https"
		resp, err := g.send(req, r)
		// As for http_request, a server on this machine may do without TLS. One with a bad certificate may not.
		if failed, ok := errors.AsType[*Error](err); ok && failed.noTLS && to.Loopback() {
			req.URL.Scheme = "http"
			return g.send(req, r)
		}
		return resp, err
	}
	resp, err := g.config.Secrets.Send(req, to, send, observe)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	respond(conn, req, resp)
	return nil
}

// tunnelSigned serves a CONNECT to a host that has a credential. Some clients tunnel even plain HTTP.
func (g *Gate) tunnelSigned(
	ctx context.Context, conn Conn, in io.Reader, to policy.Endpoint, observe func(Decision),
) error {
	secure, _ := g.signedFor(to)
	r, err := g.route(ctx, "https", secure, observe)
	if err != nil {
		return err
	}
	server, err := g.connect(ctx, r)
	if err != nil {
		return err
	}
	defer server.Close()
	_, _ = io.WriteString(conn, established) // A failure shows again later.
	if in = g.serveSigned(ctx, conn, in, to, observe); in != nil {
		splice.Join(ctx, conn, in, server)
	}
	return nil
}

// serveSigned serves a connection to a host that has a credential, unless the program starts TLS on it. In that
// case it returns what the program has sent and will send.
func (g *Gate) serveSigned(
	ctx context.Context, conn Conn, source io.Reader, to policy.Endpoint, observe func(Decision),
) io.Reader {
	in := bufio.NewReader(source)
	if first, err := in.Peek(1); err == nil && first[0] == tlsHandshake {
		return in
	}
	g.serveHTTP(ctx, conn, in, &to, observe)
	return nil
}
