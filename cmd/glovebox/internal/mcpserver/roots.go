//nolint:staticcheck // Roots are deprecated in the newest protocol, but they are how editors name their folder.
package mcpserver

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/plugin"
)

// firstRoundTripVersion is the protocol from which a server can ask a client only in its reply to a call.
const firstRoundTripVersion = "2026-07-28"

// Roots says what a server does that has no workspace until its client names one.
type Roots struct {
	// Tools are listed until then.
	Tools []plugin.Tool
	// Open returns the session for the client's folder. It is not called again once it has succeeded.
	Open func(folder string) (*plugin.Session, error)
	// Missing is the error for a client that names no folder, and GiveUp is called if it never could.
	Missing error
	GiveUp  func()
}

type rootedServer struct {
	Roots
	srv     *mcp.Server
	options Options

	mu sync.Mutex
	// describe is set once the session is open.
	describe func(context.Context)
}

// NewRooted returns a server whose workspace is the first folder among its client's roots.
func NewRooted(roots Roots, opts Options) *mcp.Server {
	s := &rootedServer{Roots: roots, srv: newServer(opts.Version, false), options: opts}
	addTools(s.srv, declareMarkers(roots.Tools), askForRoots)
	before(s.srv, "initialize", func(_ context.Context, req mcp.Request) error {
		params, _ := req.GetParams().(*mcp.InitializeParams)
		if params == nil {
			return nil // The SDK refuses it.
		}
		return s.needRoots(params.Capabilities)
	})
	before(s.srv, "tools/list", func(ctx context.Context, req mcp.Request) error {
		// Without a folder there is still a list, so that a call can tell the model what is wrong.
		if describe, _ := s.open(ctx, req.(clientRequest), nil); describe != nil {
			describe(ctx)
		}
		return nil
	})
	s.srv.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if call, ok := req.(*mcp.CallToolRequest); ok && call.Params != nil {
				answer, _ := call.Params.InputResponses["roots"].(*mcp.ListRootsResult)
				if _, err := s.open(ctx, call, answer); err != nil {
					return reply(nil, err), nil
				}
			}
			return next(ctx, method, req)
		}
	})
	return s.srv
}

// askForRoots stands in for every tool until the session is open. The client sends the call again with its answer.
func askForRoots(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"roots": &mcp.ListRootsParams{}}}, nil
}

func (s *rootedServer) needRoots(client *mcp.ClientCapabilities) error {
	if client == nil || client.RootsV2 == nil {
		s.GiveUp()
		return s.Missing
	}
	return nil
}

type clientRequest interface {
	mcp.Request
	ProtocolVersion() string
	ClientCapabilities() *mcp.ClientCapabilities
}

// open opens the session if it is not open, in the root that the client has given in answer or gives when asked. It
// returns nothing at all if only askForRoots can ask.
func (s *rootedServer) open(
	ctx context.Context, req clientRequest, answer *mcp.ListRootsResult,
) (describe func(context.Context), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.describe != nil {
		return s.describe, nil
	}
	if err := s.needRoots(req.ClientCapabilities()); err != nil {
		return nil, err
	}
	if req.ProtocolVersion() < firstRoundTripVersion {
		ctx, cancel := context.WithTimeout(ctx, describeTimeout)
		defer cancel()
		if answer, err = req.GetSession().(*mcp.ServerSession).ListRoots(ctx, nil); err != nil {
			return nil, fmt.Errorf("%w (the client did not list its roots: %w)", s.Missing, err)
		}
	} else if answer == nil {
		return nil, nil
	}
	folder := firstFolder(answer.Roots)
	if folder == "" {
		return nil, fmt.Errorf("%w (the client has no local folder open)", s.Missing)
	}
	session, err := s.Open(folder)
	if err != nil {
		return nil, err
	}
	s.describe = addSessionTools(s.srv, session, s.options)
	return s.describe, nil
}

// firstFolder returns the path of the first root that is on this machine, or "".
func firstFolder(roots []*mcp.Root) string {
	for _, root := range roots {
		if root == nil {
			continue
		}
		uri, err := url.Parse(root.URI)
		if err != nil || uri.Scheme != "file" || uri.Host != "" && uri.Host != "localhost" {
			continue
		}
		if runtime.GOOS == "windows" {
			uri.Path = strings.TrimPrefix(uri.Path, "/") // It comes before the drive.
		}
		if path := filepath.FromSlash(uri.Path); filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
	}
	return ""
}
