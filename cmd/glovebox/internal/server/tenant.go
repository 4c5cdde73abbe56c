package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	// spareRequests is how many requests a tenant may have open beyond those that run or wait.
	spareRequests = 128
	// maxWarmed is the largest team whose spares are started before anyone calls.
	maxWarmed = 8
)

// A Team is what a reload can change.
type Team struct {
	Members []config.Member
	// MaxRunning and MaxQueued are for all tenants together. Zero is the default.
	MaxRunning, MaxQueued int
}

// A tenant lives for as long as its token and its config stay the same.
type tenant struct {
	name    string
	token   [sha256.Size]byte
	config  plugin.Config // as essence gives it
	spares  int
	session *plugin.Session
	pool    *backend.Pool
	mcp     *mcpFront
	meter   *meter
	lane    lane
	bodies  *semaphore.Weighted

	requests, maxRequests atomic.Int64
	allMetrics            atomic.Bool

	ctx    context.Context // ends when the tenant does
	cancel context.CancelFunc
}

// essence leaves out what a reload makes anew or another tenant's arrival changes.
func essence(c plugin.Config) plugin.Config {
	c.Backend, c.Audit, c.Private = nil, nil, nil
	return c
}

// Apply makes team the server's. A tenant that is gone, or whose token or config
// has changed, loses its runs, jobs and MCP sessions. On error nothing changes.
func (s *Server) Apply(team Team) error {
	old := s.team()
	var next, fresh []*tenant
	for _, m := range team.Members {
		i := slices.IndexFunc(old, func(t *tenant) bool {
			return t.token == sha256.Sum256([]byte(m.Token)) && t.spares == m.Pool &&
				t.pool.Unpooled() == m.Config.Backend && reflect.DeepEqual(t.config, essence(m.Config))
		})
		if i >= 0 {
			next = append(next, old[i])
			continue
		}
		t, err := s.newTenant(m, m.Pool)
		if err != nil {
			for _, t := range fresh {
				t.close()
			}
			return fmt.Errorf("[tenants.%s]: %w", m.Config.Tenant, err)
		}
		next, fresh = append(next, t), append(fresh, t)
	}

	q := &s.queue
	q.change(func() {
		q.maxRunning, q.maxQueued = cmp.Or(team.MaxRunning, 2*runtime.NumCPU()), cmp.Or(team.MaxQueued, 128)
		share := q.maxRunning
		if len(next) > 1 { // One tenant's long runs must leave a place for the others.
			share = max(q.maxRunning*3/4, 1)
		}
		for i, t := range next {
			t.lane.maxRunning = min(cmp.Or(team.Members[i].MaxRunning, share), q.maxRunning)
			t.maxRequests.Store(int64(t.lane.maxRunning + q.maxQueued + spareRequests))
			t.allMetrics.Store(team.Members[i].AllMetrics)
		}
	})
	s.replace(next)
	s.stale.Store(false)
	if len(next) <= maxWarmed {
		for _, t := range fresh {
			t.session.Warm(nil)
		}
	}
	return nil
}

// Keep is for a reload that failed. It ends each tenant whose token is no longer
// what current returns for its name, and leaves the others as they are.
func (s *Server) Keep(current func(name string) (token string)) {
	s.stale.Store(true)
	s.replace(slices.DeleteFunc(slices.Clone(s.team()), func(t *tenant) bool {
		return t.token != sha256.Sum256([]byte(current(t.name)))
	}))
}

func (s *Server) team() []*tenant { return *s.tenants.Load() }

func (s *Server) replace(next []*tenant) {
	for _, t := range *s.tenants.Swap(&next) {
		if !slices.Contains(next, t) {
			t.cancel()
			s.closing.Go(t.close)
			if !s.draining.Load() {
				slog.Info("a tenant was revoked or changed, so its runs, jobs and sessions end", "tenant", t.name)
			}
		}
	}
}

func (s *Server) newTenant(m config.Member, spares int) (*tenant, error) {
	c := m.Config
	t := &tenant{name: c.Tenant, token: sha256.Sum256([]byte(m.Token)), config: essence(c), spares: spares,
		meter: newMeter(c.Tenant), bodies: semaphore.NewWeighted(maxRequest)}
	t.pool = backend.NewPool(c.Backend, backend.PoolOptions{Size: spares, Max: spares})
	c.Backend, c.Unconfined, c.Audit = t.pool, nil, tap{t.meter, s.options.Audit}
	c.Admit = func(ctx context.Context) (func(), error) {
		defer func(began time.Time) { t.meter.observe(queueSeconds, time.Since(began)) }(time.Now())
		return s.queue.admit(ctx, &t.lane)
	}
	var err error
	if t.session, err = plugin.New(c); err != nil {
		return nil, err
	}
	t.mcp = newMCPFront(t.session, s.options)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t, nil
}

func (t *tenant) close() {
	t.cancel()
	_ = t.session.Close()
	t.mcp.close()
	_ = t.pool.Close()
}

// authenticate takes the same time whichever token is right and however nearly.
func (s *Server) authenticate(r *http.Request) (found *tenant) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return nil
	}
	given := sha256.Sum256([]byte(words[1]))
	for _, t := range s.team() {
		if subtle.ConstantTimeCompare(given[:], t.token[:]) == 1 {
			found = t
		}
	}
	return found
}
