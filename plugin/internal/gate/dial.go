package gate

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// connectTimeout bounds a dial, and then a handshake.
	connectTimeout = 30 * time.Second
	// fallbackDelay is how long one address is tried alone (RFC 8305).
	fallbackDelay = 250 * time.Millisecond
)

// open checks a destination, and opens a byte stream to it.
func (g *Gate) open(ctx context.Context, to policy.Endpoint, observe func(Decision)) (net.Conn, error) {
	r, err := g.route(ctx, "https", to, observe)
	if err != nil {
		return nil, err
	}
	return g.connect(ctx, r)
}

// connect opens a byte stream to the route's destination.
func (g *Gate) connect(ctx context.Context, r *route) (net.Conn, error) {
	if r.open != nil {
		return r.open, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if r.upstream != nil {
		return g.tunnel(ctx, r)
	}
	conn, err := g.dialFirst(ctx, r.addrs, r.to.Port())
	if err != nil {
		return nil, failure(Connect, "cannot connect to %s: %v", r.to, err)
	}
	return conn, nil
}

// dialFirst returns the first connection that any of addrs accepts, so that a
// dead address or a broken IPv6 route costs only a moment.
func (g *Gate) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	done := make(chan attempt)
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			address := netip.AddrPortFrom(addrs[started], port).String()
			started++
			next = time.After(fallbackDelay)
			go func() {
				conn, err := g.config.Dial(ctx, "tcp", address)
				select {
				case done <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						conn.Close()
					}
				}
			}()
		}
		select {
		case a := <-done:
			if a.err == nil {
				return a.conn, nil
			}
			firstErr = cmp.Or(firstErr, a.err)
			failed++
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, firstErr
}

// handshake starts TLS on conn, which it closes on failure.
func (g *Gate) handshake(ctx context.Context, conn net.Conn, host string, protocols ...string) (net.Conn, error) {
	roots, err := g.roots()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		secure := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: roots, NextProtos: protocols})
		if err = secure.HandshakeContext(ctx); err == nil {
			return secure, nil
		}
	}
	conn.Close()
	hint := ""
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		hint = "; if a company CA signed it, name that CA with --ca-file"
	}
	_, isOtherProtocol := errors.AsType[tls.RecordHeaderError](err)
	message := inert.LineOf(fmt.Sprintf("TLS with %s failed: %v%s", host, err, hint), maxMessage)
	return nil, &Error{Code: TLS, Message: message, noTLS: isOtherProtocol || errors.Is(err, io.EOF)}
}

// loadRoots returns nil when the system's roots are all there is to trust.
func (g *Gate) loadRoots() (*x509.CertPool, error) {
	if len(g.config.CAPEM) == 0 {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(usertext.Decode(g.config.CAPEM)) {
		return nil, errors.New("--ca-file holds no PEM certificate; " +
			"a DER file converts with `openssl x509 -inform der`")
	}
	return roots, nil
}
