package server

import (
	"context"
	"reflect"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A tenant lives for as long as its settings, and one of its credentials, stay the same.
type tenant struct {
	name    string
	config  plugin.Config // as the operator gave it
	backend config.BackendKey
	spares  int
	session *plugin.Session
	pool    *backend.Pool
	mcp     *mcpHandler
	meter   *meter
	lane    lane
	bodies  *semaphore.Weighted
	// spool is held while a large body of unknown length is read.
	spool *semaphore.Weighted

	requests, maxRequests atomic.Int64
	maxJobTime            atomic.Int64 // a time.Duration, or zero for no limit

	ctx    context.Context // ends when the tenant does
	cancel context.CancelCauseFunc
}

func (s *Server) newTenant(tc config.TenantConfig) (*tenant, error) {
	c := tc.Config
	t := &tenant{
		name:    c.Tenant,
		config:  c,
		backend: tc.BackendKey,
		spares:  tc.Pool,
		pool:    backend.NewPool(c.Backend, backend.PoolOptions{Size: tc.Pool, Max: tc.Pool, Fork: s.options.Fork}),
		meter:   newMeter(c.Tenant),
		bodies:  semaphore.NewWeighted(maxRequest),
		spool:   semaphore.NewWeighted(1),
	}
	c.Backend, c.Unconfined, c.Observe = t.pool, nil, t.meter.countCall
	if s.options.Audit != nil {
		c.Audit = countedLog{s.options.Audit, t.meter}
	}
	var err error
	if t.session, err = plugin.New(c); err != nil {
		return nil, err
	}
	t.mcp = newMCPHandler(t.session, s.options, s.call)
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	return t, nil
}

// matches reports whether programs run as tc says.
func (t *tenant) matches(tc config.TenantConfig) bool {
	own, wanted := t.config, tc.Config
	sameHome := (own.Home == nil) == (wanted.Home == nil)
	// A backend keeps changing while it is in use, so its key is compared. Functions cannot be compared at all.
	own.Backend, wanted.Backend, own.Home, wanted.Home = nil, nil, nil, nil
	return sameHome && t.backend == tc.BackendKey && t.spares == tc.Pool && reflect.DeepEqual(own, wanted)
}

func (t *tenant) close() {
	t.cancel(nil)
	_ = t.session.Close()
	t.mcp.close()
	_ = t.pool.Close()
}
