package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// ErrNoTimeout refuses a timeout of 0 where calls come from someone other than the operator.
var ErrNoTimeout = errors.New("a timeout of 0 is for glovebox python and exec only; give a time such as 10m")

// A TenantConfig is made from a tenant's table, once that has been checked.
type TenantConfig struct {
	Credentials       []Credential
	Admin, AllMetrics bool
	// MaxJobTime is zero for no limit.
	MaxJobTime time.Duration
	// MaxRunning is zero for the default share, and Pool is the number of spares.
	MaxRunning, Pool int
	// Settings are the top-level ones with the tenant's laid over them, and Config is made from those.
	Settings *Settings
	Config   plugin.Config
	// BackendKey stands in for Config.Backend, which cannot be compared.
	BackendKey BackendKey
}

// A BackendKey holds the settings by which tenants' backends can differ. Tenants with equal keys share a backend.
type BackendKey struct{ Runtime, Python string }

// Team derives each tenant's config, and makes the workspaces that are missing. base is the top level's config.
func (s *Settings) Team(base plugin.Config) ([]TenantConfig, error) {
	switch {
	case len(s.Tenants) == 0:
		return nil, errors.New("--listen needs a tenant; " +
			"add a [tenants.NAME] table with tokens and a workspace to the config")
	case len(s.Write) > 0:
		return nil, errors.New("--write would let tenants share a folder, so it cannot be used with --listen; " +
			"use --read, or give each a workspace")
	case s.Timeout.None():
		return nil, ErrNoTimeout
	}
	var team []TenantConfig
	var problems []error
	validName := regexp.MustCompile(`^[\pL\pN]([\pL\pN_.@-]{0,61}[\pL\pN_@-])?$`)
	tokenOwners := map[[sha256.Size]byte]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Tenants)) {
		found := errorList{locate: func(key string) string { return s.Locate("tenants", name, key) }}
		tc := s.tenantConfig(name, base.Secrets, &found)
		found.addIf(!validName.MatchString(name), "name",
			"is also a folder's; use up to 63 letters and digits, with _ . @ or - between them")
		for _, credential := range tc.Credentials {
			owner := tokenOwners[credential.Hash]
			found.addIf(owner != "" && credential.OIDC == nil, "token",
				"%q is the same as that of %s; give each tenant its own", credential.Name, owner)
			found.addIf(owner != "" && credential.OIDC != nil, "oidc",
				"is the same as that of %s, so every token would match both; give each its own claims", owner)
			tokenOwners[credential.Hash] = name
		}
		team, problems = append(team, tc), append(problems, found.all...)
	}
	if err := errors.Join(append(problems, s.overlaps(base.Private)...)...); err != nil {
		return nil, err
	}
	for _, tc := range team {
		if err := os.MkdirAll(tc.Settings.Workspace, 0o700); err != nil {
			return nil, fmt.Errorf("%s cannot be made: %w", s.Locate("tenants", tc.Config.Tenant, "workspace"), err)
		}
	}
	return team, nil
}

// Locate starts a message about a key in a named table, such as a tenant's.
func (s *Settings) Locate(kind, name, key string) string {
	return fmt.Sprintf("%s: [%s.%s] %s", s.position(kind, name, key), kind, name, key)
}

// forTenant lays a tenant's settings over the top-level ones.
func (s *Settings) forTenant(name string) *Settings {
	table, own := s.Tenants[name], *s
	given := func(key string) bool { return s.lines[pathKey("tenants", name, key)] > 0 }
	overlay(&own.Run, &table.Run, given, "read", "hide", "env", "allow_net", "deny_net")
	own.Workspace, own.MaxRunning = table.Workspace, table.MaxRunning
	if !given("timeout") && own.MaxTimeout.Duration > 0 {
		own.Timeout.Duration = min(own.Timeout.Duration, own.MaxTimeout.Duration)
	}
	return &own
}

func (s *Settings) tenantConfig(name string, secrets map[string]plugin.Secret, found *errorList) TenantConfig {
	table, own := s.Tenants[name], s.forTenant(name)
	own.check(found)
	own.checkCeilings(s, found)
	found.addIf(own.Workspace == "", "workspace",
		`is missing; name a folder for this tenant alone, as workspace = "/srv/glovebox/%s"`, name)
	found.addIf(own.Timeout.None(), "timeout", "cannot be 0; give a time such as 10m")
	c := own.runConfig(found)

	// The only one who could approve an escalation is the tenant itself, so its mode is also its ceiling.
	c.Policy.Mode = tenantMode(c.Policy, found)
	c.Policy.MaxMode = c.Policy.Mode

	c.Secrets = map[string]plugin.Secret{}
	for _, secret := range table.Secrets {
		var known bool
		c.Secrets[secret], known = secrets[secret]
		found.addIf(!known, "secrets", "names %q, but there is no [secrets.%s] table", secret, secret)
	}
	// Private stays empty, since overlaps has shown that no tenant can see one of those files.
	c.Tenant, c.ShareOutputs, c.StateDir = name, true, filepath.Join(s.StateDir, "tenants", name)
	return TenantConfig{
		Credentials: table.credentials(c.Policy.Env, found),
		Admin:       table.Admin,
		MaxJobTime:  own.MaxJobTime.Duration,
		AllMetrics:  table.AllMetrics,
		MaxRunning:  own.MaxRunning,
		Pool:        own.Pool,
		Settings:    own,
		Config:      c,
		BackendKey:  BackendKey{own.Runtime, own.Python},
	}
}

func tenantMode(p policy.Policy, found *errorList) policy.Mode {
	usual := p.Lower(policy.WorkspaceWrite)
	mode := cmp.Or(p.Mode, usual)
	found.addIf(mode == policy.DangerFullAccess, "mode",
		"danger-full-access runs programs on the host, which --listen rules out; use workspace-write")
	found.addIf(mode == policy.WorkspaceWrite && usual == policy.ReadOnly, "mode",
		"%s is above --max-mode %s; change one of them", mode, usual)
	return mode
}

// checkCeilings finds where a tenant's settings exceed a limit that the top level sets.
func (s *Settings) checkCeilings(top *Settings, found *errorList) {
	for key, exceeded := range map[string]bool{
		"memory":        exceeds(s.Memory.bytes, top.Memory.bytes),
		"cpus":          exceeds(s.CPUs, top.CPUs),
		"pids":          exceeds(s.Pids, top.Pids),
		"disk":          exceeds(s.Disk.bytes, top.Disk.bytes),
		"max_timeout":   exceeds(s.MaxTimeout.Duration, top.MaxTimeout.Duration),
		"max_job_time":  exceeds(s.MaxJobTime.Duration, top.MaxJobTime.Duration),
		"program_net":   s.ProgramNet && !top.ProgramNet,
		"packages":      s.Packages && !top.Packages,
		"tools":         widens(s.Tools, top.Tools),
		"allow_package": widens(s.AllowPackage, top.AllowPackage),
	} {
		found.addIf(exceeded, key, "allows more than the top-level %s, which is every tenant's ceiling; "+
			"lower the one or raise the other", key)
	}
}

// exceeds compares two limits, of which zero is none.
func exceeds[T ~int | ~int64 | ~float64](limit, ceiling T) bool {
	return ceiling != 0 && (limit == 0 || limit > ceiling)
}

// widens compares two lists of what is allowed, of which an empty one allows everything.
func widens(list, ceiling []string) bool {
	outside := func(name string) bool { return !slices.Contains(ceiling, name) }
	return len(ceiling) > 0 && (len(list) == 0 || slices.ContainsFunc(list, outside))
}
