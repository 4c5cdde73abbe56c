package ports

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/policy"
)

const retryInterval = 200 * time.Millisecond

// Publish opens port host of this machine's loopback until ctx ends, and leads its connections to the workspace's run
// that listens on port inside. Every command that shares a config wants the same port, so if it is taken, Publish
// waits for it in the background. Whichever glovebox holds it serves the others' runs too.
func (r *Registry) Publish(ctx context.Context, workspace string, host, inside uint16) {
	address := fmt.Sprintf("127.0.0.1:%d", host)
	user := Run{Workspace: workspace, Reach: Reach{Mode: policy.DangerFullAccess}}
	listener, err := net.Listen("tcp", address)
	go func() {
		for waited := 0; err != nil; listener, err = net.Listen("tcp", address) {
			if waited < 10 && r.listensHere(ctx, inside) {
				// By then a short command that held the port has let it go.
				if waited++; waited == 10 {
					slog.Warn(fmt.Sprintf("--publish is waiting for localhost:%d, which another process holds; "+
						"unless that is a glovebox in this workspace, free it or use --publish HOSTPORT:%d",
						host, inside))
				}
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(retryInterval):
			}
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		serve(listener, func(client net.Conn) {
			if found, _ := r.Find(ctx, user, inside); found != nil {
				if program := found.Dial(ctx, inside); program != nil {
					splice.Join(ctx, client.(*net.TCPConn), client, program)
				}
			}
		})
	}()
}

// listensHere reports whether one of this process's runs listens on port.
func (r *Registry) listensHere(ctx context.Context, port uint16) bool {
	r.mu.Lock()
	var servers []Server
	for _, l := range r.local {
		servers = append(servers, l.server)
	}
	r.mu.Unlock()
	return slices.ContainsFunc(servers, func(s Server) bool { return slices.Contains(s.Ports(ctx), port) })
}
