package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ServeStdio serves one client until stdin closes, ctx ends or a message cannot
// be read. It does not wait for calls, which may be stuck on a client that has
// stopped reading or answering: closing their session ends them.
func ServeStdio(ctx context.Context, srv *mcp.Server) error {
	in := &eofReader{ReadCloser: os.Stdin, closed: make(chan struct{}, 1)}
	done := make(chan error, 1)
	transport := &orderedTransport{Transport: &mcp.IOTransport{Reader: in, Writer: os.Stdout}}
	before(srv, "tools/call", transport.awaitEarlier)
	go func() { done <- srv.Run(ctx, transport) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	case <-in.closed:
		select {
		case err = <-done:
		case <-ctx.Done():
		case <-time.After(eofGrace):
		}
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
		return nil //nolint:nilerr // The client has gone, or we were told to stop.
	}
	return fmt.Errorf("the client's messages cannot be read "+
		"(each must be one line of JSON-RPC, of at most 16 MiB): %w", err)
}

// eofGrace is how long the SDK gets, after the end of input, to say whether it was cut short.
const eofGrace = time.Second

// An eofReader signals on closed when its reader has ended.
type eofReader struct {
	io.ReadCloser
	closed chan struct{}
}

func (w *eofReader) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if err != nil && len(w.closed) == 0 {
		w.closed <- struct{}{}
	}
	return n, err
}
