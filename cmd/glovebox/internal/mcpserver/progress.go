package mcpserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const heartbeat = time.Second

// reportProgress tells a client that asked for it of each slow step, and that a
// long call is still going. Nothing is sent once stop has returned.
func reportProgress(ctx context.Context, req *mcp.CallToolRequest) (report func(string), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	var (
		mu      sync.Mutex
		count   float64
		stopped bool
	)
	report = func(message string) {
		mu.Lock()
		defer mu.Unlock()
		count++
		if !stopped {
			params := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message}
			_ = req.Session.NotifyProgress(ctx, params)
		}
	}
	began, done := time.Now(), make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
				report(fmt.Sprintf("running for %v", time.Since(began).Round(time.Second)))
			}
		}
	}()
	return report, func() {
		close(done)
		mu.Lock()
		defer mu.Unlock()
		stopped = true
	}
}
