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
	// Members have their backends set.
	Members []config.Member
	// MaxRunning and MaxQueued are for all tenants together. Zero is the default.
	MaxRunning, MaxQueued int
	// CA holds more certificates to trust for OIDC issuers.
	CA []byte
}

// A roster is the tenants and their credentials at one time. A reload replaces it whole.
type roster struct {
	tenants map[string]*tenant
	grants  map[grantKey]*grant
	// tokens and identities index the grants: by a token's hash, and by an issuer's URL.
	tokens     map[[sha256.Size]byte]*grant
	identities map[string][]*grant
	issuers    map[string]*issuer
}

type grantKey struct {
	tenant *tenant
	hash   [sha256.Size]byte
}

func newRoster() *roster {
	return &roster{
		tenants:    map[string]*tenant{},
		grants:     map[grantKey]*grant{},
		tokens:     map[[sha256.Size]byte]*grant{},
		identities: map[string][]*grant{},
		issuers:    map[string]*issuer{},
	}
}

func (r *roster) add(g *grant) {
	r.tenants[g.tenant.name] = g.tenant
	r.grants[grantKey{g.tenant, g.Hash}] = g
	if g.OIDC != nil {
		r.identities[g.OIDC.Issuer] = append(r.identities[g.OIDC.Issuer], g)
	} else {
		r.tokens[g.Hash] = g
	}
}

// reusable returns the tenant that m still describes, if it has the same settings and one of the same credentials.
func (r *roster) reusable(m config.Member) *tenant {
	t := r.tenants[m.Config.Tenant]
	known := func(c config.Credential) bool { return r.grants[grantKey{t, c.Hash}] != nil }
	if t != nil && t.matches(m) && slices.ContainsFunc(m.Credentials, known) {
		return t
	}
	return nil
}

// Apply makes team the server's. What was started with a credential that is gone ends. A tenant that is gone, or whose
// settings have changed, loses all its runs, jobs and MCP sessions. On error nothing changes.
func (s *Server) Apply(team Team) error {
	old, next := s.team.Load(), newRoster()
	var fresh []*tenant
	for _, m := range team.Members {
		t := old.reusable(m)
		if t == nil {
			var err error
			if t, err = s.newTenant(m); err != nil {
				for _, t := range fresh {
					t.close()
				}
				return fmt.Errorf("[tenants.%s]: %w", m.Config.Tenant, err)
			}
			fresh = append(fresh, t)
		}
		for _, credential := range m.Credentials {
			g := &grant{Credential: credential, tenant: t, admin: m.Admin, allMetrics: m.AllMetrics}
			if before := old.grants[grantKey{t, g.Hash}]; before != nil {
				g.valid, g.revoke = before.valid, before.revoke
			} else {
				g.valid, g.revoke = context.WithCancelCause(t.ctx)
			}
			next.add(g)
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
		if len(team.Members) > 1 { // One tenant's long runs must leave a place for the others.
			share = max(q.limit*3/4, 1)
		}
		for _, m := range team.Members {
			t := next.tenants[m.Config.Tenant]
			t.lane.limit = min(cmp.Or(m.MaxRunning, share), q.limit)
			t.maxRequests.Store(int64(t.lane.limit + q.maxQueued + spareRequests))
			t.maxJobTime.Store(int64(m.MaxJobTime))
		}
	})
}

// RevokeExcept revokes each credential that current does not list for its tenant, and leaves all else as it is.
func (s *Server) RevokeExcept(current map[string][]config.Credential) {
	old, next := s.team.Load(), newRoster()
	next.issuers = old.issuers
	for name, t := range old.tenants {
		for _, credential := range current[name] {
			if before := old.grants[grantKey{t, credential.Hash}]; before != nil {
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
	for key, g := range old.grants {
		if next.grants[key] == nil {
			g.revoke(errors.New("the token that started it was revoked"))
		}
	}
}
