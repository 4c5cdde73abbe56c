package mcpserver

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
)

// eofGrace is how long the answers that are under way get, after the end of input.
const eofGrace = time.Second

var errNotJSON = errors.New("a line is not one JSON value")

// ServeStdio serves one client until stdin or stdout closes, ctx ends or a message cannot be read. It does not wait for
// calls, which may be stuck on a client that has stopped reading or answering: closing their session ends them.
func ServeStdio(ctx context.Context, srv *mcp.Server) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	t := &stdioTransport{stdin: bufio.NewReaderSize(os.Stdin, 64<<10), end: end, failed: make(chan error, 1)}
	before(srv, "tools/call", t.beginCall)
	go func() {
		_ = srv.Run(ctx, t)
		end()
	}()
	<-ctx.Done()
	if len(t.failed) == 0 {
		return nil
	}
	return fmt.Errorf("the client's messages cannot be read (each must be one line of JSON-RPC): %w", <-t.failed)
}

// A stdioTransport is MCP's transport and its one connection. Unlike the SDK's, it parses a call's arguments only
// once, and runs the calls of one interpreter in the order in which they were sent.
type stdioTransport struct {
	stdin *bufio.Reader
	// unread has what is left of the last line's messages.
	unread []jsonrpc.Message
	end    func()
	failed chan error

	mu         sync.Mutex
	unanswered []*request // oldest first
}

type request struct {
	id jsonrpc.ID
	// extra is what the SDK passes on to a handler, which finds the request by it.
	extra     *mcp.RequestExtra
	arguments json.RawMessage
	// interpreter is set for a call of repl.
	interpreter string
	answered    chan struct{}
	// batch gathers the answers to the requests that came in one array.
	batch *[]json.RawMessage
}

func (t *stdioTransport) Connect(context.Context) (mcp.Connection, error) { return t, nil }
func (t *stdioTransport) SessionID() string                               { return "" }
func (t *stdioTransport) Close() error                                    { return nil }

func (t *stdioTransport) Read(context.Context) (jsonrpc.Message, error) {
	for len(t.unread) == 0 {
		line, err := plainjson.ReadLine(t.stdin)
		if len(line) > 0 {
			if err = t.accept(line); err != nil {
				t.failed <- err
				t.end()
			}
		}
		if err != nil {
			time.AfterFunc(eofGrace, t.end)
			for _, r := range t.pending() { // The SDK writes nothing more once a read has failed.
				<-r.answered
			}
			return nil, err
		}
	}
	next := t.unread[0]
	t.unread = slices.Delete(t.unread, 0, 1)
	return next, nil
}

// accept queues a line's message or, as the protocol of March 2025 allows, its array of them.
func (t *stdioTransport) accept(line []byte) error {
	if len(line) > plainjson.MaxLine {
		return errors.New("a line is over the limit of 16 MiB")
	}
	texts, batch := []json.RawMessage{line}, (*[]json.RawMessage)(nil)
	if line[0] == '[' {
		texts, batch = nil, new([]json.RawMessage)
		if err := plainjson.Unmarshal(line, &texts); err != nil {
			return errNotJSON
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, text := range texts {
		split := Split(text)
		if !json.Valid(split.Rest) { // The SDK would drop whatever follows the first message.
			return errNotJSON
		}
		message, err := jsonrpc.DecodeMessage(split.Rest)
		if err != nil {
			return err
		}
		if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() {
			r := &request{
				id: req.ID, extra: new(mcp.RequestExtra), arguments: split.Arguments, batch: batch,
				interpreter: interpreterOf(split), answered: make(chan struct{}),
			}
			req.Extra, t.unanswered = r.extra, append(t.unanswered, r)
		}
		t.unread = append(t.unread, message)
	}
	return nil
}

func interpreterOf(m Message) string {
	if m.Params.Name != "repl" {
		return ""
	}
	from, _ := scopeOf(m.Params.Meta) // Only DSH has several owners.
	return from.Owner + "\x00" + plugin.Decode("repl", m.Arguments).Args.(*plugin.ReplArgs).Interpreter()
}

func (t *stdioTransport) pending() []*request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.unanswered)
}

// beginCall gives a call its arguments back, and waits until the earlier calls to its interpreter have been answered.
// The SDK handles each request in a goroutine of its own, so only the transport knows their order.
func (t *stdioTransport) beginCall(ctx context.Context, req mcp.Request) error {
	all := t.pending()
	own := slices.IndexFunc(all, func(r *request) bool { return r.extra == req.GetExtra() })
	if own < 0 {
		return errors.New("the request's id is in use")
	}
	req.(*mcp.CallToolRequest).Params.Arguments = all[own].arguments
	for _, earlier := range all[:own] {
		if earlier.interpreter != "" && earlier.interpreter == all[own].interpreter {
			select {
			case <-earlier.answered:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (t *stdioTransport) Write(_ context.Context, message jsonrpc.Message) error {
	text, err := jsonrpc.EncodeMessage(message)
	if response, ok := message.(*jsonrpc.Response); ok && err == nil {
		text = t.answer(response.ID, text)
	}
	if text == nil {
		return err
	}
	// A file takes one Write at a time, so lines never mix.
	if _, err = os.Stdout.Write(append(text, '\n')); err != nil {
		t.end()
	}
	return err
}

// answer marks a request as answered. It returns the line to write, or nil if the rest of a batch is still awaited.
func (t *stdioTransport) answer(id jsonrpc.ID, text []byte) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	var batch *[]json.RawMessage
	// A client may have used an id twice, and then gets one answer.
	t.unanswered = slices.DeleteFunc(t.unanswered, func(r *request) bool {
		if r.id == id {
			close(r.answered)
			batch = r.batch
		}
		return r.id == id
	})
	if batch == nil {
		return text
	}
	*batch = append(*batch, text)
	if slices.ContainsFunc(t.unanswered, func(r *request) bool { return r.batch == batch }) {
		return nil
	}
	return plainjson.Must(batch)
}
