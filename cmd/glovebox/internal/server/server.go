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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/plugin"
)

// Options is what lasts as long as a server.
type Options struct {
	Version string
	// Audit, if set, is the audit log of all tenants.
	Audit io.Writer
	// AnyHost accepts any Host header on loopback, as TLS or a proxy needs.
	AnyHost bool
	// BehindProxy believes X-Forwarded-For.
	BehindProxy bool
	// Fork lets the pools fork sandboxes from templates.
	Fork bool
	// Probes are what /readyz asks, by the name of the part that each one tries.
	Probes map[string]func(context.Context) error
	// Peers, if set, leads to the other replicas.
	Peers *Peers

	// clientTimeout is how long a client may take over its headers, and over each chunk of a body.
	clientTimeout time.Duration
}

// A Server has no tenants until Apply. Apply, RevokeExcept and Close must not overlap.
type Server struct {
	options   Options
	http      *http.Server
	origins   http.CrossOriginProtection
	team      atomic.Pointer[roster]
	queue     queue
	runs      sync.Map // its keys are the *run values
	bodies    *semaphore.Weighted
	readiness readiness
	closing   sync.WaitGroup // the tenants that are being closed

	requests, refusals     atomic.Int64
	refusalRate            *rate.Limiter
	refusalsOmitted        atomic.Int64
	firstAttempts          firstAttempts
	draining, reloadFailed atomic.Bool
}

// New returns a server.
func New(options Options) *Server {
	options.clientTimeout = cmp.Or(options.clientTimeout, 15*time.Second)
	s := &Server{
		options:     options,
		queue:       queue{maxWait: 30 * time.Second},
		bodies:      semaphore.NewWeighted(sharedBudget),
		refusalRate: rate.NewLimiter(1, refusalBurst),
	}
	s.team.Store(newRoster())
	s.http = &http.Server{
		Handler:        http.HandlerFunc(s.serve),
		ReadTimeout:    options.clientTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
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
	// An interpreter never ends by itself, and a call that uses one is a request.
	endsByItself := func(r *run) bool { return r.Tool != "repl" }
	for ctx.Err() == nil && (s.requests.Load() > 0 || slices.ContainsFunc(s.allRuns(), endsByItself)) {
		time.Sleep(10 * time.Millisecond)
	}
	s.replace(newRoster())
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
	access          access
	handle          func(*Server, *exchange) error
}

// access says who may use a route, and when.
type access int

const (
	// working routes need a token, count towards the tenant's open requests, and are closed during a drain.
	working access = iota
	// fusion routes are working routes for SandboxFusion's clients, which can put a token only in a URL, and take a
	// 429 for a failure of the program.
	fusion
	// monitoring routes need a token, and stay open under load and during a drain, when an operator needs them most.
	monitoring
	public
)

func routes() []route {
	return []route{
		{"POST", "/v1/tools/{name}", working, (*Server).callTool},
		{"POST", "/mcp", working, (*Server).serveMCP},
		{"DELETE", "/mcp", working, (*Server).serveMCP},
		{"GET", "/v1/files/{path}", working, (*Server).getFile},
		{"PUT", "/v1/files/{path}", working, (*Server).putFile},
		{"DELETE", "/v1/files/{path}", working, (*Server).deleteFile},
		{"GET", "/v1/openapi.json", working, (*Server).describe},
		{"POST", "/run_code", fusion, (*Server).runCode},
		{"GET", "/v1/ping", fusion, (*Server).ping},
		{"GET", "/v1/replica", monitoring, (*Server).describeReplica},
		{"GET", "/v1/runs", monitoring, (*Server).listRuns},
		{"DELETE", "/v1/runs/{id}", monitoring, (*Server).endRun},
		{"GET", "/metrics", monitoring, (*Server).metrics},
		{"GET", "/healthz", public, (*Server).alive},
		{"GET", "/readyz", public, (*Server).ready},
	}
}

// findRoute returns the route of a request, or else the methods that its path has.
func findRoute(r *http.Request) (found route, parameter string, methods []string) {
	for _, each := range routes() {
		prefix, _, variable := strings.Cut(each.pattern, "{")
		if rest, ok := strings.CutPrefix(r.URL.Path, prefix); ok && (variable || rest == "") {
			if each.method == r.Method || each.method == "GET" && r.Method == "HEAD" {
				return each, rest, nil
			}
			if methods = append(methods, each.method); each.method == "GET" {
				methods = append(methods, "HEAD")
			}
		}
	}
	return route{}, "", methods
}

var errDraining = plugin.Unavailable.Errorf("the server is shutting down; try again shortly")

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	x := newExchange(w, r, s.newCaller(r), s.options.clientTimeout)
	if err := s.dispatch(x); err != nil {
		x.fail(err)
	}
	if x.caller.principal != nil {
		x.caller.tenant.meter.countResponse(x.status)
	}
	x.finish()
}

func (s *Server) dispatch(x *exchange) error {
	to, parameter, methods := findRoute(x.request)
	x.parameter, x.retriesOnly504 = parameter, to.access == fusion && to.method == "POST"
	if to.access == public {
		return to.handle(s, x)
	}
	s.requests.Add(1)
	defer s.requests.Add(-1)
	// The last step of a drain revokes every token, which must not look like a refusal.
	err := s.authenticate(x, tokenOf(x.request, to))
	switch {
	case x.caller.forwarded && x.request.Header.Get(forwardedHeader) == s.options.Peers.id:
		return plugin.NotFound.Errorf("this replica has asked itself")
	// During a drain, other replicas still pass on calls about this one's jobs.
	case s.draining.Load() && (err != nil || to.access != monitoring && !x.caller.forwarded):
		x.Header().Set("Connection", "close") // A new connection can lead to another replica.
		return errDraining
	case codeOf(err) == unauthorized:
		s.logRefusal(x.caller)
		x.Header().Set("WWW-Authenticate", `Bearer realm="glovebox"`)
		return err
	case err != nil:
		return err
	case s.origins.Check(x.request) != nil:
		return plugin.Denied.Errorf("a web page from another origin may not call this server")
	case len(methods) > 0:
		x.Header().Set("Allow", strings.Join(methods, ", "))
		return wrongMethod.Errorf("this path takes %s", strings.Join(methods, " or "))
	case to.handle == nil:
		return plugin.NotFound.Errorf("there is no such route; /v1/openapi.json lists them")
	}
	return s.handle(to, x)
}

// handle serves an authenticated request, within its tenant's limits and for as long as its credential is valid.
func (s *Server) handle(to route, x *exchange) error {
	t, valid := x.caller.tenant, x.caller.valid
	limit := t.maxRequests.Load()
	switch to.access {
	case monitoring:
		limit += spareRequests
	case fusion:
		limit += patientRequests
		x.caller.patient = true
	}
	defer t.requests.Add(-1)
	if t.requests.Add(1) > limit {
		return busy("this tenant has %d requests open", limit)
	}
	ctx, cancel := context.WithCancel(x.caller.attach(x.request.Context()))
	defer cancel()
	defer context.AfterFunc(valid, cancel)()
	x.request = x.request.WithContext(ctx)
	answered, done := context.WithCancel(context.Background())
	defer done()
	x.caller.answered = answered
	err := to.handle(s, x)
	if err != nil && valid.Err() != nil {
		return errors.New("the server is shutting down, or this tenant's token or settings have changed")
	}
	return err
}
