package server_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

type agent struct {
	*mcp.ClientSession
	site *site
}

// connect uses the SDK's client, on the newest protocol if version is empty.
func (s *site) connect(who, version string) agent {
	s.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: s.url + "/mcp",
		HTTPClient: &http.Client{Transport: testenv.Bearer{Token: tokenOf(who), Next: s.http.Transport}}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(s.Context(), transport,
		&mcp.ClientSessionOptions{ProtocolVersion: version})
	s.must(err)
	s.Cleanup(func() { _ = session.Close() })
	return agent{session, s}
}

func (a agent) call(tool string, arguments object) (text string, failed bool) {
	result, err := a.CallTool(a.site.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err.Error(), true
	}
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

func (s *site) message(who, session, method string, params object) *http.Request {
	r := s.request(who, "POST", "/mcp", strings.NewReader(encode(object{"jsonrpc": "2.0", "id": 1, "method": method,
		"params": params})))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	r.Header.Set("Mcp-Session-Id", session)
	return r
}

func (s *site) initialize(who string) (session string) {
	s.Helper()
	hello := object{"protocolVersion": "2025-06-18", "capabilities": object{},
		"clientInfo": object{"name": "test", "version": "1"}}
	return expect(s, s.do(s.message(who, "", "initialize", hello)), 200, "glovebox").header.Get("Mcp-Session-Id")
}

func TestMCP(t *testing.T) {
	s := newSite(t)
	s.configure(s.tenant("alice"), s.tenant("bob"))
	s.start()

	for _, version := range []string{"2025-03-26", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			a := s.connect("alice", version)
			if got := a.InitializeResult().ProtocolVersion; got != version {
				t.Errorf("the protocol is %s", got)
			}
			if list, err := a.ListTools(t.Context(), nil); err != nil || len(list.Tools) != len(plugin.ToolNames()) {
				t.Errorf("the tools are %v, %v", list, err)
			}
			text, _ := a.call("python", object{"code": "import os\nprint(os.getcwd())"})
			if text != s.path("alice")+"\n" {
				t.Errorf("got %q", text)
			}
			before := s.aborted("alice")
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_, _ = a.CallTool(ctx, &mcp.CallToolParams{Name: "python", Arguments: object{"code": waitFor(version)}})
			}()
			s.awaitFile("alice/" + version + ".started")
			cancel()
			testenv.Await(s, "the run to end", func() bool { return s.aborted("alice") == before+1 })
		})
	}

	t.Run("a client that just goes", func(t *testing.T) {
		for name, r := range map[string]*http.Request{
			"mcp": s.message("bob", s.initialize("bob"), "tools/call",
				object{"name": "python", "arguments": object{"code": waitFor("mcp")}}),
			"rest": s.request("bob", "POST", "/v1/tools/python",
				strings.NewReader(encode(object{"code": waitFor("rest")}))),
		} {
			before := s.aborted("bob")
			ctx, hangUp := context.WithCancel(t.Context())
			go s.do(r.WithContext(ctx))
			s.awaitFile("bob/" + name + ".started")
			hangUp()
			testenv.Await(s, "the run to end", func() bool { return s.aborted("bob") == before+1 })
			s.awaitGauge("bob", "running", 0)
		}
	})

	t.Run("a session is its tenant's", func(t *testing.T) {
		session := s.initialize("alice")
		end := func(who string) answer {
			r := s.request(who, "DELETE", "/mcp", nil)
			r.Header.Set("Mcp-Session-Id", session)
			return s.do(r)
		}
		expect(t, s.do(s.message("", session, "ping", nil)), 401)
		expect(t, s.do(s.message("bob", session, "ping", nil)), 404)
		expect(t, end("bob"), 404)
		expect(t, s.do(s.message("alice", session, "ping", nil)), 200, "result")
		expect(t, end("alice"), 204)
		expect(t, s.do(s.message("alice", session, "ping", nil)), 404)
	})

	t.Run("web pages", func(t *testing.T) {
		session := s.initialize("alice")
		for origin, status := range map[string]int{s.url: 200, "https://example.com": 403, "null": 403} {
			for _, r := range []*http.Request{s.message("alice", session, "ping", nil),
				s.request("alice", "POST", "/v1/tools/job_list", nil)} {
				r.Header.Set("Origin", origin)
				expect(t, s.do(r), status)
			}
		}
		rebound := s.message("alice", session, "ping", nil)
		rebound.Host = "example.com"
		expect(t, s.do(rebound), 403)
	})

	t.Run("sessions are bounded", func(t *testing.T) {
		others, unused, used := s.initialize("alice"), s.initialize("bob"), s.initialize("bob")
		for range 300 {
			s.initialize("bob")
			expect(t, s.do(s.message("bob", used, "ping", nil)), 200)
		}
		s.awaitGauge("bob", "mcp_sessions", 256)
		expect(t, s.do(s.message("bob", unused, "ping", nil)), 404)
		expect(t, s.do(s.message("alice", others, "ping", nil)), 200)
		expect(t, s.do(s.message("bob", "", "initialize", object{"padding": strings.Repeat("x", 1<<20)})), 400,
			"64 KiB")
		expect(t, s.send("bob", "POST", "/mcp", " [{}]"), 400, "batches")
	})
}
