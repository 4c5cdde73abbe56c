package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	// forwardedHeader marks a request that another replica has passed on, and holds that replica's id. Such a request
	// carries its caller's own token and is answered from this replica alone, so the header gives nobody any right.
	forwardedHeader = "Glovebox-Forwarded"
	peerTimeout     = 3 * time.Second
	// peerListTTL is less than a new replica takes to become ready, and so to hold anything.
	peerListTTL   = time.Second
	maxPeerAnswer = 8 << 20
)

// Peers reaches the other replicas of a server.
type Peers struct {
	// id tells this replica from the others, since it is listed too.
	id        string
	find      func(context.Context) ([]string, error)
	scheme    string
	transport *http.Transport

	mu     sync.Mutex
	known  []string
	listed time.Time
}

// NewPeers takes a function that lists the replicas' addresses, with their ports. secure is nil for plain HTTP.
func NewPeers(find func(context.Context) ([]string, error), secure *tls.Config) *Peers {
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: peerTimeout}).DialContext,
		TLSClientConfig:     secure,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}
	p := &Peers{id: rand.Text(), find: find, scheme: "http", transport: transport}
	if secure != nil {
		p.scheme = "https"
	}
	return p
}

// addresses lists the replicas. While they cannot be listed at all, the last list serves.
func (p *Peers) addresses() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.listed) < peerListTTL {
		return p.known
	}
	ctx, cancel := context.WithTimeout(context.Background(), peerTimeout)
	defer cancel()
	found, err := p.find(ctx)
	if err != nil {
		slog.Warn("the replicas cannot all be listed", "error", err)
	}
	if err == nil || len(found) > 0 {
		slices.Sort(found)
		p.known = slices.Compact(found)
	}
	p.listed = time.Now()
	return p.known
}

// sign has a request to another replica speak for the caller in its context.
func (p *Peers) sign(r *http.Request) {
	c := callerOf(r.Context())
	r.Header.Set("Authorization", "Bearer "+c.token)
	r.Header.Set("X-Forwarded-For", c.origin.Client)
	r.Header.Set(forwardedHeader, p.id)
}

// A peerAnswer is what the replica at an address said.
type peerAnswer[T any] struct {
	address string
	value   T
}

// askPeers sends a request to every other replica, and yields their answers as they come. One that fails is left out,
// as one that has died holds nothing. It asks nobody for a caller who is itself a replica.
func askPeers[T any](ctx context.Context, p *Peers, method, target string) iter.Seq[peerAnswer[T]] {
	return func(yield func(peerAnswer[T]) bool) {
		if p == nil || callerOf(ctx).forwarded {
			return
		}
		addresses := p.addresses()
		ctx, cancel := context.WithTimeout(ctx, peerTimeout)
		defer cancel()
		answers := make(chan peerAnswer[T], len(addresses))
		var asking sync.WaitGroup
		for _, address := range addresses {
			asking.Go(func() {
				request, err := http.NewRequestWithContext(ctx, method, p.scheme+"://"+address+target, nil)
				if err != nil {
					return
				}
				p.sign(request)
				response, err := p.transport.RoundTrip(request)
				if err != nil {
					return
				}
				defer response.Body.Close()
				answer := peerAnswer[T]{address: address}
				body := io.LimitReader(response.Body, maxPeerAnswer)
				if response.StatusCode == http.StatusOK && json.NewDecoder(body).Decode(&answer.value) == nil {
					answers <- answer
				}
			})
		}
		go func() {
			asking.Wait()
			close(answers)
		}()
		for answer := range answers {
			if !yield(answer) {
				return
			}
		}
	}
}

// relay has the replica at address answer a request whose body has been read.
func (p *Peers) relay(x *exchange, address string, body []byte) (err error) {
	proxy := httputil.ReverseProxy{
		Transport: p.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: p.scheme, Host: address})
			r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			// These concern the client's own connection to us, which has been judged.
			r.Out.Header.Del("Expect")
			r.Out.Header.Del("Origin")
			p.sign(r.Out)
		},
		ModifyResponse: func(*http.Response) error {
			clear(x.Header()) // The other replica has set each of ours, and its request id is the one in the log.
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			err = plugin.Unavailable.Errorf("the replica that holds this job, run or interpreter has stopped answering")
		},
	}
	proxy.ServeHTTP(x, x.request)
	return err
}
