package server

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	// readinessTTL bounds the work that callers of /readyz, who need no token, can cause.
	readinessTTL = time.Second
	probeTimeout = 4 * time.Second
)

// readiness remembers the last result of the probes.
type readiness struct {
	mu        sync.Mutex
	checkedAt time.Time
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
		return plugin.Unavailable.Errorf("%s does not work; the server's log says why", failing)
	}
	return s.alive(x)
}

func (r *readiness) check(probes map[string]func(context.Context) error) (failing string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checkedAt) < readinessTTL {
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
	r.failing, r.checkedAt = failing, time.Now()
	return failing
}
