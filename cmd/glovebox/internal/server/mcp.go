package server

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/mcpserver"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	maxSessions = 256 // for each tenant
	sessionIdle = time.Hour
	// maxHandshake bounds what a session keeps of its client.
	maxHandshake = chunkSize
	// sessionless is the first version of the protocol that has no sessions.
	sessionless = "2026-07-28"
)

// An mcpHandler serves one tenant, so another's session id means nothing to it.
type mcpHandler struct {
	server              *mcp.Server
	stateful, stateless http.Handler

	mu   sync.Mutex
	uses map[string]sessionUse
}

type sessionUse struct {
	open int // requests
	last time.Time
}

func newMCPHandler(
	session *plugin.Session, options Options, call func(context.Context, plugin.Call) (*plugin.Result, error),
) *mcpHandler {
	h := &mcpHandler{
		server: mcpserver.New(session, mcpserver.Options{Version: options.Version, Call: call}),
		uses:   map[string]sessionUse{},
	}
	// A session's handlers outlive the HTTP request. TokenInfo is the one thing that
	// the SDK carries from it to them, so the request's context travels there.
	keepContext := func(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour), Extra: map[string]any{"request": ctx}}, nil
	}
	carryRequest := auth.RequireBearerToken(keepContext, nil)
	h.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if extra := req.GetExtra(); method == "tools/call" && extra != nil && extra.TokenInfo != nil {
				request := extra.TokenInfo.Extra["request"].(context.Context)
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(callerOf(request).attach(ctx))
				defer cancel()
				defer context.AfterFunc(request, cancel)()
				req.(*mcp.CallToolRequest).Params.Arguments = callerOf(request).arguments
			}
			return next(ctx, method, req)
		}
	})
	handler := func(stateless bool) http.Handler {
		server := func(*http.Request) *mcp.Server { return h.server }
		return carryRequest(mcp.NewStreamableHTTPHandler(server, &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: sessionIdle, MaxRequestBodyBytes: maxRequest,
			PropagateRequestCancellation: true, DisableLocalhostProtection: options.AnyHost,
		}))
	}
	h.stateful, h.stateless = handler(false), handler(true)
	return h
}

func (s *Server) serveMCP(x *exchange) error {
	body, err := s.readBody(x)
	if err != nil {
		return err
	}
	h, r := x.caller.tenant.mcp, x.request
	message := mcpserver.Split(body)
	r.Body, x.caller.arguments = io.NopCloser(bytes.NewReader(message.Rest)), message.Arguments
	switch id := r.Header.Get("Mcp-Session-Id"); {
	// One request is one call, or a batch would get round the limit on open requests.
	case bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")):
		return plugin.Invalid.Errorf("JSON-RPC batches are not supported; send one message in each request")
	// Replicas keep no session in any version of the protocol, so that a client can go on with any of them.
	case s.options.Peers != nil:
		if holder := s.replicaFor(r.Context(), routingKey(message.Params.Name, message.Arguments)); holder != "" {
			return s.options.Peers.relay(x, holder, body)
		}
		h.stateless.ServeHTTP(x, r)
	case r.Header.Get("Mcp-Protocol-Version") >= sessionless:
		h.stateless.ServeHTTP(x, r)
	case id != "":
		h.countRequest(id, +1)
		defer h.countRequest(id, -1)
		h.stateful.ServeHTTP(x, r)
	case len(body) > maxHandshake:
		return plugin.Invalid.Errorf("Mcp-Session-Id is missing; send initialize first, in under 64 KiB")
	default:
		h.stateful.ServeHTTP(x, r)
		h.trim(x.Header().Get("Mcp-Session-Id"))
	}
	return nil
}

func (h *mcpHandler) countRequest(id string, change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if use, known := h.uses[id]; known {
		h.uses[id] = sessionUse{max(use.open+change, 0), time.Now()}
	}
}

// trim notes a new session, and ends those unused for longest if there are too
// many. Few clients end their own, so refusing the new one would lock a tenant out.
func (h *mcpHandler) trim(added string) {
	h.mu.Lock()
	old := h.uses
	old[added], h.uses = sessionUse{last: time.Now()}, map[string]sessionUse{}
	var idle []*mcp.ServerSession
	for session := range h.server.Sessions() {
		if use, known := old[session.ID()]; known && session.ID() != "" {
			if h.uses[session.ID()] = use; use.open == 0 {
				idle = append(idle, session)
			}
		}
	}
	slices.SortFunc(idle, func(a, b *mcp.ServerSession) int { return h.uses[a.ID()].last.Compare(h.uses[b.ID()].last) })
	idle = idle[:max(min(len(h.uses)-maxSessions, len(idle)-1), 0)]
	h.mu.Unlock()
	for _, session := range idle {
		_ = session.Close()
	}
}

func (h *mcpHandler) count() (sessions int) {
	for session := range h.server.Sessions() {
		if session.ID() != "" {
			sessions++
		}
	}
	return sessions
}

func (h *mcpHandler) close() {
	for session := range h.server.Sessions() {
		_ = session.Close()
	}
}
