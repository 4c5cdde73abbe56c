// Package server serves the tools to a team over HTTP: MCP, REST and files.
// Each tenant has a [plugin.Session] of its own, and all share one queue.
package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Options is what lasts as long as a server.
type Options struct {
	Version string
	// Audit, if set, is the audit log of all tenants.
	Audit io.Writer
	// AnyHost accepts any Host header on loopback, as TLS or a proxy needs.
	AnyHost bool

	// patience is how long a client may take over its headers, and over each stride of a body.
	patience time.Duration
}

// A Server has no tenants until Apply. Apply, Keep and Close must not overlap.
type Server struct {
	options Options
	http    *http.Server
	origins http.CrossOriginProtection
	tenants atomic.Pointer[[]*tenant]
	queue   queue
	bodies  *semaphore.Weighted
	closing sync.WaitGroup

	requests, strangers atomic.Int64
	draining, stale     atomic.Bool
}

// New returns a server.
func New(options Options) *Server {
	options.patience = cmp.Or(options.patience, 15*time.Second)
	s := &Server{options: options, bodies: semaphore.NewWeighted(sharedBudget), queue: queue{patience: 30 * time.Second}}
	s.tenants.Store(new([]*tenant))
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serve), ReadTimeout: options.patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	return s
}

// Serve speaks HTTP/1.1 on listener until Close. With one request at a time on a
// connection, a body that is left waiting holds up no other and takes no memory.
func (s *Server) Serve(listener net.Listener) error { return s.http.Serve(listener) }

// Close refuses new requests, and lets those under way and background jobs
// finish until ctx ends. Then it ends what is left, and frees every sandbox.
func (s *Server) Close(ctx context.Context) {
	s.draining.Store(true)
	for ctx.Err() == nil && (s.requests.Load() > 0 || !s.queue.idle()) {
		time.Sleep(10 * time.Millisecond)
	}
	s.replace(nil)
	// Aborted calls still have a result to deliver.
	last, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_ = s.http.Shutdown(last)
	_ = s.http.Close()
	s.closing.Wait()
}

// A route is an operation of openapi.json. A {parameter} takes the rest of the
// path, which ServeMux would clean first: a spill file's starts with a slash.
type route struct {
	method, pattern string
	open            bool // needs no token
	handle          func(*Server, *exchange) error
}

func routes() []route {
	return []route{
		{"POST", "/v1/tools/{name}", false, (*Server).callTool},
		{"POST", "/mcp", false, (*Server).serveMCP},
		{"DELETE", "/mcp", false, (*Server).serveMCP},
		{"GET", "/v1/files/{path}", false, (*Server).getFile},
		{"PUT", "/v1/files/{path}", false, (*Server).putFile},
		{"GET", "/v1/openapi.json", false, (*Server).describe},
		{"GET", "/metrics", false, (*Server).metrics},
		{"GET", "/healthz", true, (*Server).alive},
		{"GET", "/readyz", true, (*Server).ready},
	}
}

// find returns the route of a request, or else the methods that its path has.
func find(r *http.Request) (found route, parameter string, methods []string) {
	for _, each := range routes() {
		prefix, _, variable := strings.Cut(each.pattern, "{")
		if rest, ok := strings.CutPrefix(r.URL.Path, prefix); ok && (variable || rest == "") {
			if each.method == r.Method || each.method == "GET" && r.Method == "HEAD" {
				return each, rest, nil
			}
			methods = append(methods, each.method)
		}
	}
	return route{}, "", methods
}

var errDraining = problem{"unavailable", "the server is shutting down; try again shortly"}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, s.options.patience)
	if err := s.dispatch(x); err != nil {
		x.fail(err)
	}
	if x.tenant != nil {
		x.tenant.meter.response(x.status)
	}
	x.finish()
}

func (s *Server) dispatch(x *exchange) error {
	to, parameter, methods := find(x.request)
	if x.parameter = parameter; to.open {
		return to.handle(s, x)
	}
	s.requests.Add(1)
	defer s.requests.Add(-1)
	t := s.authenticate(x.request)
	switch x.tenant = t; {
	case s.draining.Load() && (t == nil || to.pattern != "/metrics"):
		return errDraining
	case t == nil:
		s.strangers.Add(1)
		x.Header().Set("WWW-Authenticate", `Bearer realm="glovebox"`)
		return problem{"unauthorized", "the token is missing, wrong or revoked; send a tenant's as Authorization: Bearer TOKEN"}
	case s.origins.Check(x.request) != nil:
		return problem{"denied", "a web page from another origin may not call this server"}
	case len(methods) > 0:
		x.Header().Set("Allow", strings.Join(methods, ", "))
		return problem{"method", "this path takes " + strings.Join(methods, " or ")}
	case to.handle == nil:
		return problem{"not_found", "there is no such route; /v1/openapi.json lists them"}
	}
	defer t.requests.Add(-1)
	if open, limit := t.requests.Add(1), t.maxRequests.Load(); open > limit && to.pattern != "/metrics" {
		return busy("this tenant has %d requests open", limit)
	}
	ctx, cancel := context.WithCancel(x.request.Context())
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	x.request = x.request.WithContext(ctx)
	defer s.shrink(x, 0)
	err := to.handle(s, x)
	if err != nil && t.ctx.Err() != nil {
		return errors.New("the server is shutting down, or this tenant's token or settings have changed")
	}
	return err
}

func (*Server) alive(x *exchange) error {
	return x.reply(http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) ready(x *exchange) error {
	if s.draining.Load() {
		return errDraining
	}
	return s.alive(x)
}
