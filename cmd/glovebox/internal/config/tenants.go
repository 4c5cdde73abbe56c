package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

const minToken = 16

// A Member is a tenant whose table has been checked.
type Member struct {
	Token      string
	MaxRunning int
	AllMetrics bool
	Config     plugin.Config
}

// Team derives each tenant's config from base, the operator's, and makes the
// workspaces that are missing.
func (s *Settings) Team(base plugin.Config) ([]Member, error) {
	if len(s.Tenants) == 0 {
		return nil, errors.New("--listen needs a tenant; add a [tenants.NAME] table with token_file and workspace to the config")
	}
	var all []error
	if len(s.Write) > 0 {
		all = append(all, errors.New("--write would let tenants share a folder, so it cannot be used with --listen; use --read, or give each a workspace"))
	}
	if s.Timeout.None() {
		all = append(all, errors.New("a timeout of 0 is for glovebox python only; give a time such as 10m"))
	}
	var team []Member
	for _, name := range slices.Sorted(maps.Keys(s.Tenants)) {
		m, errs := s.member(name, base)
		errs = append(errs, s.exposes(m.Config)...)
		for _, other := range team {
			errs = append(errs, clash(m, other))
		}
		for _, err := range errs {
			if err != nil {
				all = append(all, fmt.Errorf("[tenants.%s]: %w", name, err))
			}
		}
		team = append(team, m)
	}
	for _, shared := range s.Read {
		for _, path := range append(slices.Clone(base.Private), s.StateDir) {
			if holds(shared, path) || path == s.StateDir && holds(path, shared) {
				all = append(all, fmt.Errorf("--read %s would show every tenant %s, which is glovebox's own; move one of them", shared, path))
			}
		}
	}
	if len(all) > 0 {
		return nil, errors.Join(all...)
	}
	for _, m := range team {
		if err := os.MkdirAll(m.Config.Policy.Workspace, 0o700); err != nil {
			return nil, fmt.Errorf("[tenants.%s]: cannot make the workspace: %w", m.Config.Tenant, err)
		}
	}
	return team, nil
}

// Token reads the tenant's token as it is now.
func (t Tenant) Token() (string, error) {
	token, err := credential(t.TokenEnv, t.TokenFile, "token_env and token_file")
	switch source := cmp.Or(t.TokenFile, "$"+t.TokenEnv); {
	case err != nil:
		return "", err
	case len(token) < minToken:
		return "", fmt.Errorf("the token in %s is empty or under %d characters; make one with openssl rand -hex 32", source, minToken)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("the token in %s has a space or a character that is not ASCII; keep the token alone in it", source)
	}
	return token, nil
}

func (s *Settings) member(name string, c plugin.Config) (m Member, errs []error) {
	t := s.Tenants[name]
	complain := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	complain(!regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]{0,62}$`).MatchString(name) || strings.HasSuffix(name, "."),
		"the name is also a folder's; use up to 63 letters and digits, with _ . @ or - between them")
	complain(t.Workspace == "", `workspace is missing; name a folder for this tenant alone, as workspace = "/srv/glovebox/%s"`, name)
	complain(t.MaxRunning < 0, "max_running cannot be negative")
	token, err := t.Token()
	complain(err != nil, "%w", err)
	complain(token != "" && slices.ContainsFunc(c.Policy.Env, func(entry string) bool { return strings.HasSuffix(entry, "="+token) }),
		"--env would give its token to every tenant's programs; drop that entry")

	mode := policy.WorkspaceWrite
	ceiling, err := policy.ParseMode(cmp.Or(s.MaxMode, string(mode)))
	complain(err != nil, "--max-mode: %w", err)
	if ceiling == policy.ReadOnly {
		mode = ceiling
	}
	mode, err = policy.ParseMode(cmp.Or(t.Mode, s.Mode, string(mode)))
	complain(err != nil, "%w", err)
	complain(mode == policy.DangerFullAccess, "danger-full-access runs programs on the host, which --listen rules out; use workspace-write")
	complain(mode == policy.WorkspaceWrite && ceiling == policy.ReadOnly, "mode %s is above --max-mode %s; change one of them", mode, ceiling)
	// The only one who could approve an escalation is the tenant itself.
	c.Policy.Mode, c.Policy.MaxMode = mode, mode

	own, err := rules("allow_net", t.AllowNet)
	complain(err != nil, "%w", err)
	c.Policy.Network.Allow = slices.Concat(c.Policy.Network.Allow, own)

	secrets := map[string]plugin.Secret{}
	for _, secret := range t.Secrets {
		var known bool
		secrets[secret], known = c.Secrets[secret]
		complain(!known, "secrets names %q, but there is no [secrets.%s] table", secret, secret)
	}
	c.Tenant, c.Secrets, c.Policy.Workspace, c.ShareOutputs = name, secrets, t.Workspace, true
	c.StateDir = filepath.Join(s.StateDir, "tenants", name)
	return Member{Token: token, MaxRunning: t.MaxRunning, AllMetrics: t.AllMetrics, Config: c}, errs
}

// exposes finds what a workspace would show its tenant, or show of it.
func (s *Settings) exposes(c plugin.Config) (errs []error) {
	workspace := c.Policy.Workspace
	archive, _ := strings.CutPrefix(s.Image, "docker-archive:")
	for _, path := range slices.Concat(c.Private, []string{s.StateDir, s.CAFile, s.TLSCert, archive}) {
		if holds(workspace, path) || path == s.StateDir && holds(path, workspace) {
			errs = append(errs, fmt.Errorf("the workspace overlaps %s, which is glovebox's own; move one of them", path))
		}
	}
	for _, shared := range s.Read {
		if holds(workspace, shared) || holds(shared, workspace) {
			errs = append(errs, fmt.Errorf("the workspace overlaps --read %s, which every tenant sees; move one of them", shared))
		}
	}
	return errs
}

func clash(m, other Member) error {
	mine, theirs, name := m.Config.Policy.Workspace, other.Config.Policy.Workspace, other.Config.Tenant
	switch {
	case m.Token != "" && m.Token == other.Token:
		return fmt.Errorf("its token is the same as that of %s; give each tenant its own", name)
	case holds(mine, theirs) || holds(theirs, mine):
		return fmt.Errorf("its workspace overlaps that of %s; give each tenant a folder of its own", name)
	}
	return nil
}

// holds reports whether path lies in dir or is reached through it, as by a link
// that whoever writes to dir could turn elsewhere.
func holds(dir, path string) bool {
	if !filepath.IsAbs(dir) || !filepath.IsAbs(path) {
		return false
	}
	resolve := func(path string) string {
		if real, err := hostpath.Resolve(path); err == nil {
			return real
		}
		return path
	}
	dir = resolve(dir)
	info, _ := os.Stat(dir)
	for _, at := range []string{path, resolve(path)} {
		for last := ""; at != last; last, at = at, filepath.Dir(at) {
			// Bind mounts and letter case give one folder several names.
			if same, err := os.Stat(at); hostpath.Within(dir, resolve(at)) || err == nil && os.SameFile(info, same) {
				return true
			}
		}
	}
	return false
}
