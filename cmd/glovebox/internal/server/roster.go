package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

const (
	defaultMaxQueued = 128
	// spareRequests is how many requests a tenant may have open beyond those that run or wait.
	spareRequests = 128
	// patientRequests is how many more it may have open on the routes that never answer 429 for a full queue.
	patientRequests = 4096
	// maxWarmed is the largest team whose spares are started before anyone calls.
	maxWarmed = 8
)

// A Team is what a reload can change.
type Team struct {
	// Tenants have their backends set.
	Tenants []config.TenantConfig
	// MaxRunning and MaxQueued are for all tenants together. Zero is the default.
	MaxRunning, MaxQueued int
	// CA holds more certificates to trust for OIDC issuers.
	CA []byte
}

// A roster is the tenants and their credentials at one time. A reload replaces it whole.
type roster struct {
	tenants    map[string]*tenant
	principals map[principalKey]*principal
	// tokens and identities index the principals: by a token's hash, and by an issuer's URL.
	tokens     map[[sha256.Size]byte]*principal
	identities map[string][]*principal
	issuers    map[string]*issuer
}

type principalKey struct {
	tenant *tenant
	hash   [sha256.Size]byte
}

func newRoster() *roster {
	return &roster{
		tenants:    map[string]*tenant{},
		principals: map[principalKey]*principal{},
		tokens:     map[[sha256.Size]byte]*principal{},
		identities: map[string][]*principal{},
		issuers:    map[string]*issuer{},
	}
}

func (r *roster) add(p *principal) {
	r.tenants[p.tenant.name] = p.tenant
	r.principals[principalKey{p.tenant, p.Hash}] = p
	if p.OIDC != nil {
		r.identities[p.OIDC.Issuer] = append(r.identities[p.OIDC.Issuer], p)
	} else {
		r.tokens[p.Hash] = p
	}
}

// reusable returns the tenant that tc still describes, if it has the same settings and one of the same credentials.
func (r *roster) reusable(tc config.TenantConfig) *tenant {
	t := r.tenants[tc.Config.Tenant]
	known := func(c config.Credential) bool { return r.principals[principalKey{t, c.Hash}] != nil }
	if t != nil && t.matches(tc) && slices.ContainsFunc(tc.Credentials, known) {
		return t
	}
	return nil
}

// Apply makes team the server's. What was started with a credential that is gone ends. A tenant that is gone, or whose
// settings have changed, loses all its runs, jobs and MCP sessions. On error nothing changes.
func (s *Server) Apply(team Team) error {
	old, next := s.team.Load(), newRoster()
	var fresh []*tenant
	for _, tc := range team.Tenants {
		t := old.reusable(tc)
		if t == nil {
			var err error
			if t, err = s.newTenant(tc); err != nil {
				for _, t := range fresh {
					t.close()
				}
				return fmt.Errorf("[tenants.%s]: %w", tc.Config.Tenant, err)
			}
			fresh = append(fresh, t)
		}
		for _, credential := range tc.Credentials {
			p := &principal{Credential: credential, tenant: t, admin: tc.Admin, allMetrics: tc.AllMetrics}
			if before := old.principals[principalKey{t, p.Hash}]; before != nil {
				p.valid, p.revoke = before.valid, before.revoke
			} else {
				p.valid, p.revoke = context.WithCancelCause(t.ctx)
			}
			next.add(p)
		}
	}
	for url := range next.identities {
		known := old.issuers[url]
		if known == nil || !bytes.Equal(known.ca, team.CA) {
			known = newIssuer(url, team.CA)
		}
		next.issuers[url] = known
	}
	s.setLimits(team, next)
	s.replace(next)
	s.reloadFailed.Store(false)
	if len(next.tenants) <= maxWarmed {
		for _, t := range fresh {
			t.session.Warm(nil)
		}
	}
	return nil
}

func (s *Server) setLimits(team Team, next *roster) {
	q := &s.queue
	q.change(func() {
		q.limit = cmp.Or(team.MaxRunning, 2*runtime.NumCPU())
		q.maxQueued = cmp.Or(team.MaxQueued, defaultMaxQueued)
		share := q.limit
		if len(team.Tenants) > 1 { // One tenant's long runs must leave a place for the others.
			share = max(q.limit*3/4, 1)
		}
		for _, tc := range team.Tenants {
			t := next.tenants[tc.Config.Tenant]
			t.lane.limit = min(cmp.Or(tc.MaxRunning, share), q.limit)
			t.maxRequests.Store(int64(t.lane.limit + q.maxQueued + spareRequests))
			t.maxJobTime.Store(int64(tc.MaxJobTime))
		}
	})
}

// RevokeExcept revokes each credential that current does not list for its tenant, and leaves all else as it is.
func (s *Server) RevokeExcept(current map[string][]config.Credential) {
	old, next := s.team.Load(), newRoster()
	next.issuers = old.issuers
	for name, t := range old.tenants {
		for _, credential := range current[name] {
			if before := old.principals[principalKey{t, credential.Hash}]; before != nil {
				kept := *before
				// An earlier expiry revokes too. A later one, or none, may be a mistake, and waits for Apply.
				if ends := credential.Expires; !ends.IsZero() && (kept.Expires.IsZero() || ends.Before(kept.Expires)) {
					kept.Expires = ends
				}
				next.add(&kept)
			}
		}
	}
	s.replace(next)
}

// NoteFailedReload has the metrics say, until the next Apply, that the operator's files are not in force.
func (s *Server) NoteFailedReload() { s.reloadFailed.Store(true) }

// replace installs a roster, and ends what only the last one had.
func (s *Server) replace(next *roster) {
	old := s.team.Swap(next)
	for name, t := range old.tenants {
		if next.tenants[name] == t {
			continue
		}
		if s.draining.Load() {
			t.cancel(errors.New("the server is shutting down"))
		} else {
			t.cancel(errors.New("its tenant was revoked, or has new settings"))
			slog.Info("a tenant was revoked or changed, so its runs, jobs and sessions end", "tenant", name)
		}
		s.closing.Go(t.close)
	}
	for key, p := range old.principals {
		if next.principals[key] == nil {
			p.revoke(errors.New("the token that started it was revoked"))
		}
	}
}
