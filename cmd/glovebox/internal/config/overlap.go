package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A role is what a path of the config is for.
type role int

const (
	writableRole role = iota // One tenant writes there.
	readableRole             // Tenants read there.
	stateRole                // The state folder holds something of every tenant's.
	privateRole              // No tenant may read or change the file.
	publicRole               // No tenant may change the file.
)

// A pathUse is a path of the config, with the key and the tenant (if any) that name it.
type pathUse struct {
	path, key, tenant string
	role              role
}

// mustNotHold reports whether other would be shown to a tenant, or steered by one, if it lay within u.
func (u *pathUse) mustNotHold(other *pathUse) bool {
	switch u.role {
	case writableRole:
		return u != other
	case readableRole:
		return other.role != readableRole && other.role != publicRole
	case stateRole:
		return other.role == writableRole || other.role == readableRole
	}
	return false
}

// overlaps finds each path that would let a tenant see or steer what is another's or the server's. It follows each
// path once and looks up what it passes through, so its time is in proportion to the number of tenants.
func (s *Settings) overlaps(private []string) (problems []error) {
	type folder struct {
		identity string
		role     role
	}
	uses := s.pathUses(private)
	identities := identities{}
	firstUse := map[folder]*pathUse{}
	routes := make([][]string, len(uses))
	for i, use := range uses {
		routes[i] = identities.along(use.path)
		if key := (folder{routes[i][0], use.role}); firstUse[key] == nil {
			firstUse[key] = use
		}
	}
	for i, inner := range uses {
	search:
		for _, identity := range routes[i] {
			for _, role := range []role{writableRole, readableRole, stateRole} {
				if outer := firstUse[folder{identity, role}]; outer != nil && outer.mustNotHold(inner) {
					problems = append(problems, s.describeOverlap(outer, inner))
					break search
				}
			}
		}
	}
	return problems
}

func (s *Settings) pathUses(private []string) (uses []*pathUse) {
	add := func(role role, tenant, key string, paths ...string) {
		for _, path := range paths {
			if filepath.IsAbs(path) {
				uses = append(uses, &pathUse{path, key, tenant, role})
			}
		}
	}
	add(stateRole, "", "state_dir", s.StateDir)
	add(privateRole, "", "", private...)
	add(publicRole, "", "tls_cert", s.TLSCert)
	add(readableRole, "", "read", s.Read...)
	for _, name := range slices.Sorted(maps.Keys(s.Tenants)) {
		table := s.Tenants[name]
		add(writableRole, name, "workspace", table.Workspace)
		add(writableRole, name, "write", table.Write...)
		add(readableRole, name, "read", table.Read...)
	}
	return uses
}

func (s *Settings) describeOverlap(outer, inner *pathUse) error {
	// The message is about the path that gives a tenant most.
	subject, other := inner, outer
	if outer.role < inner.role {
		subject, other = outer, inner
	}
	start, readers := "--read", "every tenant"
	if subject.tenant != "" {
		start, readers = s.Locate("tenants", subject.tenant, subject.key), "this tenant"
	}
	var problem string
	switch {
	case subject.role == readableRole:
		problem = fmt.Sprintf("%s would show %s %s, which is glovebox's own", subject.path, readers, other.path)
	case other.role == writableRole:
		problem = "overlaps that of " + other.tenant
	case other.role == readableRole && other.tenant == "":
		problem = fmt.Sprintf("overlaps --read %s, which every tenant sees", other.path)
	case other.role == readableRole:
		problem = fmt.Sprintf("overlaps %s, which %s reads", other.path, other.tenant)
	default:
		problem = fmt.Sprintf("overlaps %s, which is glovebox's own", other.path)
	}
	return fmt.Errorf("%s %s; move one of them", start, problem)
}

// identities remembers the identity of each path that has no links in it.
type identities map[string]string

// along returns the identity of path, and then of each folder that it lies in or is reached through. The folder of a
// link counts, since whoever writes there could turn the link elsewhere.
func (known identities) along(path string) (route []string) {
	links, target, _ := hostpath.Trace(path)
	starts := []string{target}
	for _, link := range links {
		starts = append(starts, filepath.Dir(link.Path))
	}
	for _, step := range starts {
		for previous := ""; step != previous; previous, step = step, filepath.Dir(step) {
			if known[step] == "" {
				known[step] = identity(step)
			}
			route = append(route, known[step])
		}
	}
	return route
}
