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
	"slices"
	"sync"
	"time"
)

const (
	// forwardedHeader marks a request that another replica has passed on, and holds that replica's id. Such a request
	// carries its caller's own token and is answered from this replica alone, so the header gives nobody any right.
	forwardedHeader = "Glovebox-Forwarded"
	peerTimeout     = 3 * time.Second
	// listLife is less than a new replica takes to become ready, and so to hold anything.
	listLife      = time.Second
	maxPeerAnswer = 8 << 20
)

// Peers reaches the other replicas of a server.
type Peers struct {
	// id tells this replica from the others, since it is listed too.
	id     string
	find   func(context.Context) ([]string, error)
	scheme string
	client *http.Client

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
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	p := &Peers{id: rand.Text(), find: find, scheme: "http"}
	p.client = &http.Client{Transport: transport, CheckRedirect: stay}
	if secure != nil {
		p.scheme = "https"
	}
	return p
}

// addresses lists the replicas. While they cannot be listed at all, the last list serves.
func (p *Peers) addresses() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.listed) < listLife {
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

// send makes a request of one replica on the caller's behalf. header, which may be nil, is altered.
func (p *Peers) send(ctx context.Context, method, address, target string, header http.Header, body []byte) (
	*http.Response, error,
) {
	r, err := http.NewRequestWithContext(ctx, method, p.scheme+"://"+address+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		r.Header = header
	}
	c := callerOf(ctx)
	r.Header.Set("Authorization", "Bearer "+c.token)
	r.Header.Set("X-Forwarded-For", c.origin.Client)
	r.Header.Set(forwardedHeader, p.id)
	return p.client.Do(r)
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
				response, err := p.send(ctx, method, address, target, nil, nil)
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
func (p *Peers) relay(x *exchange, address string, body []byte) error {
	header := x.request.Header.Clone()
	// These concern the client's own connection to us, which has been judged.
	for _, name := range []string{"Connection", "Expect", "Origin", "Accept-Encoding"} {
		header.Del(name)
	}
	response, err := p.send(x.request.Context(), x.request.Method, address, x.request.URL.RequestURI(), header, body)
	if err != nil {
		return problem{"unavailable", "the replica that holds this job, run or interpreter has stopped answering"}
	}
	defer response.Body.Close()
	for _, name := range []string{"Content-Type", "Retry-After", "X-Request-Id"} {
		if value := response.Header.Get(name); value != "" {
			x.Header().Set(name, value)
		}
	}
	x.WriteHeader(response.StatusCode)
	_, _ = io.Copy(flushing{x}, response.Body)
	return nil
}

// flushing passes each piece on at once, since MCP sends progress as it happens.
type flushing struct{ x *exchange }

func (f flushing) Write(p []byte) (int, error) {
	defer f.x.Flush()
	return f.x.Write(p)
}
