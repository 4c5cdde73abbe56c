package gate

import (
	"bufio"
	"errors"
	"net/http"
	"strings"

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

// secretEndpoint returns where a program's plain request for to is sent with a credential. If there is none, it returns
// to.
func (g *Gate) secretEndpoint(to policy.Endpoint) (secure policy.Endpoint, hasSecret bool) {
	if secure = to; to.Port() == 80 && !to.Loopback() {
		secure, _ = policy.ParseEndpoint(to.Host(), "443")
	}
	if g.config.Secrets == nil || to.Host() == "" || !g.config.Secrets.Serve(secure) {
		return to, false
	}
	return secure, true
}

// forwardWithSecret relays one request over HTTPS, with its credential.
func (g *Gate) forwardWithSecret(conn Conn, req *http.Request, to policy.Endpoint, observe func(Decision)) error {
	// What follows a switch of protocols could echo the secret in a form that cannot be masked.
	if strings.EqualFold(req.Header.Get("Upgrade"), "websocket") {
		return g.report(observe, to.String(), policy.Verdict{Reason: "a secret is bound to it, so it is not " +
			"reached in clear text, and a WebSocket gets no secret; use wss://"})
	}
	prepareToForward(conn, req)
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

// startsTLS reports whether a program's first byte is that of a TLS handshake, into which no credential can be put.
func startsTLS(in *bufio.Reader) bool {
	const handshake = 0x16
	first, err := in.Peek(1)
	return err == nil && first[0] == handshake
}
