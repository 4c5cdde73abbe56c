package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An orderedTransport runs the calls of one interpreter in the order in which they were sent. The SDK decodes each
// request in a goroutine of its own, so only the transport knows that order.
type orderedTransport struct {
	mcp.Transport
	mcp.Connection

	mu         sync.Mutex
	unanswered []*replCall // oldest first
}

type replCall struct {
	id          jsonrpc.ID
	interpreter string
	// extra is what the SDK passes on to a handler, which finds the call by it.
	extra    *mcp.RequestExtra
	answered chan struct{}
}

func (t *orderedTransport) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.Transport.Connect(ctx)
	return t, err
}

func (t *orderedTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	req, ok := message.(*jsonrpc.Request)
	if !ok || !req.IsCall() || !bytes.Contains(req.Params, []byte(`"repl"`)) {
		return message, err
	}
	var params struct {
		Name      string
		Arguments struct{ Name any }
		Meta      mcp.Meta `json:"_meta"`
	}
	if _ = json.Unmarshal(req.Params, &params); params.Name != "repl" {
		return message, err
	}
	if params.Arguments.Name == nil || params.Arguments.Name == "" {
		params.Arguments.Name = "main"
	}
	from, _ := scopeOf(params.Meta) // Only DSH has several owners.
	interpreter := fmt.Sprint(from.Owner, "\x00", params.Arguments.Name)
	call := &replCall{req.ID, interpreter, new(mcp.RequestExtra), make(chan struct{})}
	req.Extra = call.extra
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unanswered = append(t.unanswered, call)
	return message, err
}

func (t *orderedTransport) Write(ctx context.Context, message jsonrpc.Message) error {
	if resp, ok := message.(*jsonrpc.Response); ok {
		t.mu.Lock()
		// A client may have used an id twice, and then gets one answer.
		t.unanswered = slices.DeleteFunc(t.unanswered, func(call *replCall) bool {
			if call.id == resp.ID {
				close(call.answered)
			}
			return call.id == resp.ID
		})
		t.mu.Unlock()
	}
	return t.Connection.Write(ctx, message)
}

// awaitEarlier waits until the calls that were sent before req, to the same interpreter, have been answered.
func (t *orderedTransport) awaitEarlier(ctx context.Context, req mcp.Request) error {
	t.mu.Lock()
	calls := slices.Clone(t.unanswered)
	t.mu.Unlock()
	own := slices.IndexFunc(calls, func(call *replCall) bool { return call.extra == req.GetExtra() })
	for _, earlier := range calls[:max(own, 0)] {
		if earlier.interpreter == calls[own].interpreter {
			select {
			case <-earlier.answered:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
