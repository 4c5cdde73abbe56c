package server

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	// verdictLife bounds the work that callers of /readyz, who need no token, can cause.
	verdictLife  = time.Second
	probeTimeout = 4 * time.Second
)

// readiness remembers the last verdict of the probes.
type readiness struct {
	mu      sync.Mutex
	reached time.Time
	// failing names a part that does not work, or is empty.
	failing string
}

func (*Server) alive(x *exchange) error {
	return x.reply(http.StatusOK, map[string]string{"status": "ok"})
}

// ready names the part that fails. The cause, which may hold paths and addresses, goes only to the log.
func (s *Server) ready(x *exchange) error {
	if s.draining.Load() {
		return errDraining
	}
	if failing := s.readiness.check(s.options.Probes); failing != "" {
		return problem{"unavailable", failing + " does not work; the server's log says why"}
	}
	return s.alive(x)
}

func (r *readiness) check(probes map[string]func(context.Context) error) (failing string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.reached) < verdictLife {
		return r.failing
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	for part, probe := range probes {
		if err := probe(ctx); err != nil {
			failing = part
			if r.failing == "" {
				slog.Error("not ready", "part", part, "error", inert.Line(err.Error()))
			}
		}
	}
	if failing == "" && r.failing != "" {
		slog.Info("ready again")
	}
	r.failing, r.reached = failing, time.Now()
	return failing
}
