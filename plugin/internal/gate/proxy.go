package gate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	maxHeader = 64 << 10

	established = "HTTP/1.1 200 Connection established\r\n\r\n"
)

// A Conn is a program's connection. Close unblocks Read and Write.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// A onceConn may be closed many times.
type onceConn struct {
	Conn
	close func() error
}

func (c onceConn) Close() error { return c.close() }
func (c onceConn) Reset() error { return splice.Reset(c.Conn) }

// ServeProxy serves one CONNECT or one plain HTTP request, and closes conn. It returns why the request was not sent
// on, if so. It calls observe, which may be nil, before the program can learn the decision.
func (g *Gate) ServeProxy(ctx context.Context, conn Conn, observe func(Decision)) error {
	return g.serveHTTP(ctx, conn, conn, nil, observe)
}

// serveHTTP reads one request from source. If the program dialled a host itself, dialled is where the request goes.
func (g *Gate) serveHTTP(
	ctx context.Context, conn Conn, source io.Reader, dialled *policy.Endpoint, observe func(Decision),
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn = onceConn{conn, sync.OnceValue(conn.Close)}
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })

	limit := &io.LimitedReader{R: source, N: maxHeader}
	in := bufio.NewReader(limit)
	timer := time.AfterFunc(g.headerTimeout, cancel)
	req, err := http.ReadRequest(in)
	timer.Stop()
	untouched, tooLong := limit.N == maxHeader, limit.N == 0
	limit.N = math.MaxInt64

	switch {
	case untouched:
		return nil
	case err != nil && tooLong:
		answer(conn, http.StatusRequestHeaderFieldsTooLarge, "the request's header is over 64 KiB")
	case err != nil:
		answer(conn, http.StatusBadRequest, "this is an HTTP proxy, and that was not a valid HTTP request")
	case dialled != nil && req.Method == http.MethodConnect:
		answer(conn, http.StatusBadRequest, "this connection already leads to "+dialled.String())
	default:
		req = req.WithContext(ctx)
		if dialled != nil {
			req.URL.Scheme, req.URL.Host = "http", dialled.String()
		} else if req.URL.Scheme == "ws" {
			req.URL.Scheme = "http"
		}
		if err = g.serve(conn, in, req, observe); err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		g.refuse(conn, req, err)
		if req.ContentLength == 0 {
			return err
		}
	}
	// Closing while the program still sends would lose it the answer.
	_ = conn.CloseWrite()
	defer time.AfterFunc(splice.Linger, cancel).Stop()
	_, _ = io.Copy(io.Discard, conn)
	return err
}

// serve returns an error only if the program has had no answer yet.
func (g *Gate) serve(conn Conn, in *bufio.Reader, req *http.Request, observe func(Decision)) error {
	to, err := destination(req)
	if err != nil {
		return err
	}
	ctx := req.Context()
	secure, hasSecret := g.secretEndpoint(to)
	switch {
	case req.Method == http.MethodConnect:
	case hasSecret:
		return g.forwardWithSecret(conn, req, secure, observe)
	default:
		return g.forward(conn, in, req, to, observe)
	}
	server, err := g.open(ctx, secure, observe)
	if err != nil {
		return err
	}
	defer server.Close()
	_, _ = io.WriteString(conn, established) // A failure shows again later.
	// Some clients tunnel even plain HTTP.
	if hasSecret && !startsTLS(in) {
		_ = g.serveHTTP(ctx, conn, in, &to, observe) // It has answered the program itself.
	} else {
		splice.Join(ctx, conn, in, server)
	}
	return nil
}

func destination(req *http.Request) (policy.Endpoint, error) {
	switch {
	case req.Method == http.MethodConnect:
		to, err := policy.ParseEndpoint(req.URL.Hostname(), req.URL.Port())
		if err != nil {
			return to, failure(Invalid, "CONNECT needs host:port, and %v", err)
		}
		return to, nil
	case strings.EqualFold(req.Method, http.MethodTrace):
		// An upstream proxy would echo the operator's credentials.
		return policy.Endpoint{}, failure(Invalid, "TRACE is not forwarded")
	case req.URL.Scheme != "http":
		return policy.Endpoint{}, failure(Invalid,
			"this proxy takes an absolute http:// URL, or CONNECT for anything else")
	}
	return Endpoint(req.URL)
}

func (g *Gate) refuse(conn Conn, req *http.Request, err error) {
	status := http.StatusBadGateway
	if e, ok := errors.AsType[*Error](err); ok {
		switch err = e; e.Code {
		case Invalid:
			status = http.StatusBadRequest
		case Denied:
			status = http.StatusForbidden
		}
	}
	// A program that polls for its own server must not take the proxy's answer
	// for that server's. urllib raises URLError on one, so it can be told why.
	to, _ := Endpoint(req.URL)
	if _, hasSecret := g.secretEndpoint(to); to.Loopback() && !hasSecret && status != http.StatusBadRequest &&
		!strings.HasPrefix(req.UserAgent(), "Python-urllib") {
		return
	}
	answer(conn, status, err.Error())
}

// answer puts the message in the status line too, as clients show nothing
// else of a failed CONNECT.
func answer(conn Conn, status int, message string) {
	message = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, fmt.Sprintf("glovebox: %.1000s", message))
	writeHead(conn, &http.Response{
		StatusCode: status, Status: message, Header: http.Header{"Content-Type": {"text/plain"}},
		ContentLength: int64(len(message) + 1), Close: true,
	})
	_, _ = io.WriteString(conn, message+"\n")
}
