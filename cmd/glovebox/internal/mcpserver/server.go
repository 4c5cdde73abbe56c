// Package mcpserver serves a session's tools over the Model Context Protocol.
package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

// describeTimeout bounds how long the tool list waits to learn Python's version.
const describeTimeout = 5 * time.Second

// The TypeScript SDK's client hangs up on a message of over 10 MiB, and base64
// adds a third to an image.
const (
	maxInlineImages = 6 << 20
	maxStructured   = 8 << 20
)

// Options adjusts a server.
type Options struct {
	Version string
	// Call, if set, makes each call in place of the session's own method.
	Call func(context.Context, plugin.Call) (*plugin.Result, error)
	// NoProbe keeps the tool list from starting a sandbox to learn Python's version.
	NoProbe bool
}

type server struct {
	Options
	approvals approvals
}

// New returns a server for session.
func New(session *plugin.Session, opts Options) *mcp.Server {
	if opts.Call == nil {
		opts.Call = session.Call
	}
	s := &server{Options: opts}
	srv := newServer(opts.Version, false)

	// Calls need not wait for a sandbox to say its version; only the list does.
	addTools(srv, session.Tools(ended(), false), s.call)
	srv.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				probe, cancel := context.WithTimeout(ctx, describeTimeout)
				defer cancel()
				if opts.NoProbe {
					cancel()
				}
				addTools(srv, session.Tools(probe, false), s.call)
			}
			return next(ctx, method, req)
		}
	})
	return srv
}

func newServer(version string, listChanges bool) *mcp.Server {
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: listChanges}}
	return mcp.NewServer(&mcp.Implementation{Name: "glovebox", Version: version},
		&mcp.ServerOptions{Capabilities: capabilities})
}

// ended returns a context that has ended.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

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
	call := plugin.Call{Tool: req.Params.Name, Arguments: req.Params.Arguments}
	var question *mcp.CallToolResult
	if canElicit(req) {
		call.Approve = func(_ context.Context, e plugin.Escalation) (err error) {
			question, err = s.approvals.decide(req, e)
			return err
		}
	}
	var stop func()
	call.Progress, stop = reportProgress(ctx, req)
	defer stop()

	result, err := s.Call(ctx, call)
	if errors.Is(err, plugin.ErrAsking) {
		return question, nil
	}
	if err == nil && tooLarge(result.JSON) {
		err = errors.New("the request was made, but its result is over 8 MiB, which MCP clients cannot read; " +
			"use saveTo or a lower maxBodyChars. It begins:\n" + result.Text)
	}
	answer := reply(result, err)
	if err == nil {
		answer.Content = append(answer.Content, images(result.Figures)...)
	}
	return answer, nil
}

// reply makes a refusal a result, so that a model reads it and tries again.
func reply(result *plugin.Result, err error) *mcp.CallToolResult {
	if err != nil {
		return &mcp.CallToolResult{IsError: true, Content: textContent(inert.Message(err.Error()))}
	}
	return &mcp.CallToolResult{StructuredContent: result.JSON, Content: textContent(result.Text)}
}

func textContent(text string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: text}} }

// tooLarge measures a result as it is sent, when an escape may take 6 bytes for one.
func tooLarge(result json.RawMessage) bool {
	if len(result) > maxStructured/6 && len(result) <= maxStructured {
		result, _ = json.Marshal(result)
	}
	return len(result) > maxStructured
}

// images returns the figures that fit in one message. The rest go by path alone.
func images(paths []string) (content []mcp.Content) {
	room := maxInlineImages
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil && len(data) <= room {
			room -= len(data)
			content = append(content, &mcp.ImageContent{Data: data, MIMEType: "image/png"})
		}
	}
	return content
}
