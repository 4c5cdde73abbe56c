// Package mcpserver serves a session's tools over the Model Context Protocol.
package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

// describeTimeout bounds how long the tool list waits to learn Python's version.
const describeTimeout = 5 * time.Second

// instructions are all that some clients tell a model of this server, beside its tools' names, until it looks for one.
const instructions = "glovebox runs Python, shell commands and HTTP requests in a sandbox around the workspace. " +
	"Prefer these tools to your own shell for running code, tests, builds and installs, and for anything that you " +
	"did not write. A run reports the files that it changed, and undo takes it back. For a server or a long task, " +
	"pass run_in_background and read it with job_output."

// maxShownLines is how many of a result's first lines opencode shows its model.
const maxShownLines = 2000

// Options adjusts a server.
type Options struct {
	Version string
	// Call, if set, makes each call in place of the session's own method.
	Call func(context.Context, plugin.Call) (*plugin.Result, error)
}

type server struct {
	Options
	approvals approvals
}

// New returns a server for session.
func New(session *plugin.Session, opts Options) *mcp.Server {
	srv := newServer(opts.Version, false)
	describe := addSessionTools(srv, session, opts)
	before(srv, "tools/list", func(ctx context.Context, _ mcp.Request) error {
		describe(ctx)
		return nil
	})
	return srv
}

// addSessionTools gives srv the tools of session. Calls need not wait for a sandbox to say Python's version, so it is
// added to the descriptions later, by describe.
func addSessionTools(srv *mcp.Server, session *plugin.Session, opts Options) (describe func(context.Context)) {
	if opts.Call == nil {
		opts.Call = session.Call
	}
	s := &server{Options: opts}
	list := func(version string) { addTools(srv, declareMarkers(session.Tools(version, false)), s.call) }
	list("")
	return func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, describeTimeout)
		defer cancel()
		list(session.PythonVersion(ctx, false))
	}
}

// before has srv take a step ahead of each request of this method. The step's error is the request's.
func before(srv *mcp.Server, method string, step func(context.Context, mcp.Request) error) {
	srv.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, received string, req mcp.Request) (mcp.Result, error) {
			if received == method {
				if err := step(ctx, req); err != nil {
					return nil, err
				}
			}
			return next(ctx, received, req)
		}
	})
}

func newServer(version string, listChanges bool) *mcp.Server {
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: listChanges}}
	srv := mcp.NewServer(&mcp.Implementation{Name: "glovebox", Version: version},
		&mcp.ServerOptions{SetCacheable: keepPrivate, Capabilities: capabilities, Instructions: instructions})
	srv.AddReceivingMiddleware(explainFailedQuestions)
	return srv
}

// keepPrivate keeps lists out of shared caches, since the tools' descriptions tell a caller's own paths and hosts.
func keepPrivate(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" }

func addTools(srv *mcp.Server, tools []plugin.Tool, handler mcp.ToolHandler) {
	for _, tool := range tools {
		srv.AddTool(&mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.Input, OutputSchema: tool.Output,
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: tool.ReadOnly, DestructiveHint: new(!tool.ReadOnly), OpenWorldHint: &tool.OpenWorld,
				IdempotentHint: tool.Idempotent,
			},
		}, handler)
	}
}

func (s *server) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	arguments, normalized := normalizeArguments(req.Params.Name, req.Params.Arguments)
	call := plugin.Call{Tool: req.Params.Name, Arguments: arguments}
	var question *mcp.CallToolResult
	if s.approvals.available(req) {
		call.Approve = func(_ context.Context, e plugin.Escalation) (err error) {
			question, err = s.approvals.decide(req, arguments, e)
			return err
		}
	}
	var stop func()
	call.Progress, stop = reportProgress(ctx, req)
	defer stop()

	result, err := s.Call(ctx, call)
	switch {
	case errors.Is(err, plugin.ErrAsking):
		noteQuestion(ctx)
		return question, nil
	case err != nil:
		return reply(nil, err), nil
	}
	return present(result, normalized, req.ClientInfo()), nil
}

// present makes a reply from which the model learns all that it must, whichever part of it the client passes on.
func present(result *plugin.Result, markers []string, client *mcp.Implementation) *mcp.CallToolResult {
	images, aboutImages := inlineFigures(result.Figures, roomForImages(result.Text))
	markers = append(markers, aboutImages...)
	text := result.Text
	if own := result.Markers; len(own) > 0 && strings.Count(text, "\n")+len(markers) >= maxShownLines {
		// They move to the top, and the last, which says how the program ended, stays at the end too.
		all := strings.Join(own, "\n")
		text = all + "\n" + strings.TrimSuffix(text, all) + own[len(own)-1]
	}
	for _, marker := range markers {
		text += "\n" + marker
	}
	answer := &mcp.CallToolResult{Content: append(textContent(text), images...)}
	// Codex shows its model no image that comes with structured content.
	if len(images) > 0 && client != nil && client.Name == "codex-mcp-client" {
		return answer
	}
	content := structured(result, markers)
	if tooLarge(content) {
		return reply(nil, fmt.Errorf("the result is over 8 MiB, which MCP clients cannot read; "+
			"collect less, or send fewer cases at a time. In brief:\n%s", text))
	}
	answer.StructuredContent = content
	return answer
}

// reply makes a refusal a result, so that a model reads it and tries again.
func reply(result *plugin.Result, err error) *mcp.CallToolResult {
	if err != nil {
		return &mcp.CallToolResult{IsError: true, Content: textContent(inert.Message(err.Error()))}
	}
	return &mcp.CallToolResult{StructuredContent: result.JSON, Content: textContent(result.Text)}
}

func textContent(text string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: text}} }

// tooLarge measures a result as it is sent, when an escape may take 6 bytes for one. The TypeScript SDK's client hangs
// up on a message of over 10 MiB.
func tooLarge(result json.RawMessage) bool {
	const limit = 8 << 20
	if len(result) > limit/6 && len(result) <= limit {
		result, _ = json.Marshal(result)
	}
	return len(result) > limit
}
