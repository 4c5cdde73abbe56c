package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

// A server is a running program, which may be listening.
type server struct {
	*client.Sandbox
	owner string
	isJob bool
}

// servers knows a session's running programs, and leads connections to them.
type servers struct {
	mu      sync.Mutex
	running []*server
	// published holds a listener for each port of the host that is open.
	published map[uint16]net.Listener
	serving   sync.WaitGroup
}

func (all *servers) add(s *server) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !slices.Contains(all.running, s) {
		all.running = append(all.running, s)
	}
}

func (all *servers) remove(s *server) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.running = slices.DeleteFunc(all.running, func(other *server) bool { return other == s })
}

// matching returns the programs for which chosen holds, the newest first.
func (all *servers) matching(chosen func(*server) bool) (found []*server) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range slices.Backward(all.running) {
		if chosen(s) {
			found = append(found, s)
		}
	}
	return found
}

// dial connects to the first of the programs that listens on port. It returns nil if none does.
func dial(ctx context.Context, programs []*server, port uint16) gate.Conn {
	for _, s := range programs {
		if conn, err := s.Dial(ctx, port); err == nil {
			return conn
		}
	}
	return nil
}

// callerJobs are one owner's jobs. A nil one has none.
type callerJobs struct {
	servers *servers
	owner   string
	except  *server
}

func (j *callerJobs) list() []*server {
	if j == nil {
		return nil
	}
	return j.servers.matching(func(s *server) bool { return s.isJob && s.owner == j.owner && s != j.except })
}

// within returns a context in which the gate leads localhost to these jobs, and to no others.
func (j *callerJobs) within(ctx context.Context) context.Context {
	return gate.WithJobs(ctx, func(ctx context.Context, port uint16) gate.Conn { return dial(ctx, j.list(), port) })
}

func (j *callerJobs) ports(ctx context.Context) (ports []uint16) {
	for _, job := range j.list() {
		ports = append(ports, job.Ports(ctx)...)
	}
	return ports
}

// WithJobs returns a context in which a gate leads localhost to the owner's jobs, where one listens.
func (l *Launcher) WithJobs(ctx context.Context, owner string) context.Context {
	return (&callerJobs{servers: l.servers, owner: owner}).within(ctx)
}

// publish opens those of the ports that are not open yet. A session that runs no program takes none.
func (all *servers) publish(ports map[uint16]uint16) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	for host, inside := range ports {
		if all.published[host] != nil {
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", host))
		if err != nil {
			return refusal.Unavailable.Errorf("--publish cannot open localhost:%d (%v); "+
				"free it, or choose another with --publish HOSTPORT:%d", host, errors.Unwrap(err), inside)
		}
		all.published[host] = listener
		all.serving.Go(func() { all.serve(listener, inside) })
	}
	return nil
}

// serve leads each connection to a program that listens on port, or closes it, until the listener is closed.
func (all *servers) serve(listener net.Listener, port uint16) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		visitor, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // We are out of descriptors for the moment.
			continue
		}
		all.serving.Go(func() {
			defer visitor.Close()
			if program := dial(ctx, all.matching(func(*server) bool { return true }), port); program != nil {
				splice.Join(ctx, visitor, visitor, program)
			}
		})
	}
}

func (all *servers) close() {
	all.mu.Lock()
	for _, listener := range all.published {
		_ = listener.Close()
	}
	all.mu.Unlock()
	all.serving.Wait()
}
