package plugin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/environment"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Config sets up a Session. Policy.Workspace, Backend and StateDir are required.
type Config struct {
	Policy policy.Policy
	// Tools names the tools to offer. If it is empty, all are.
	Tools []string

	// Backend runs programs in the confined modes. Unconfined runs them under danger-full-access; if it is nil, nothing
	// ever runs on the host.
	Backend, Unconfined backend.Backend
	// Image is passed to Backend.
	Image string
	// Preload names modules that a sandbox imports before its program arrives.
	Preload []string
	// HostZone gives programs this machine's time zone in place of UTC.
	HostZone bool

	// StateDir holds spill files, figures, packages and the journal. Sessions that must not see each other's need
	// one each.
	StateDir string
	// NoUndo keeps no journal, so results have no changes and nothing can be undone.
	NoUndo bool
	// Private lists files and folders to keep from programs even if they lie in the workspace, such as a config file.
	// StateDir always is.
	Private []string
	// ShareOutputs lets programs read the spill files and figures of earlier calls.
	ShareOutputs bool

	// Home, if it is set, makes programs' HOME last under workspace-write, and returns its name. A workspace has one
	// home for each name, which must differ between systems whose programs are not alike. It is a function because a
	// Backend may choose its system when it is first used.
	Home func(context.Context) string
	// Apart keeps runs from reaching each other's ports, as the lines of a batch must.
	Apart bool
	// Registries are names such as @npm. Each allows the registry that this user's own tool is set to use.
	Registries []string
	// Listed names the flags, such as allow-net, that would replace a list in the operator's config file. Advice to
	// add one then has a + before the value, which adds to the list.
	Listed []string

	// CA holds PEM certificates that programs and http_request trust beside the system's.
	CA []byte
	// Secrets are credentials that http_request sends by name, and that may serve programs.
	Secrets map[string]Secret
	// Publish maps ports of this machine's loopback to ports on which programs may listen. They are opened when the
	// first program runs, and anyone on this machine can connect to them.
	Publish map[uint16]uint16
	// Languages adds to those of grade, or replaces them.
	Languages map[string]Language
	// Packages says what programs may have installed.
	Packages Packages

	// Tenant names a caller who is not this machine's user. A tenant gets nothing from the user's git config, and
	// learns nothing of the host's files.
	Tenant string
	// Audit, if set, is given one whole line of the audit log in each Write, from any goroutine. A call whose first
	// line fails is refused.
	Audit io.Writer
	// AuditPath is the file behind Audit, if it has one. A file in Private can be hidden only while it exists, so this
	// one is made again if it has gone, as after a rotation.
	AuditPath string
	// Observe, if set, is given the same lines as values, less their time, from any goroutine. It must not block.
	Observe func(Event)
}

type (
	// A Secret is a credential that is bound to hosts, and masked wherever it shows.
	Secret = fetch.Secret
	// Packages says what programs may have installed. The zero value allows any wheel from PyPI.
	Packages = environment.Settings
)

// checkSecrets also warns of any secret that programs are given anyway.
func (c Config) checkSecrets() error {
	for name, secret := range c.Secrets {
		for _, entry := range secret.Allow {
			if err := fetch.CheckAllow(entry); err != nil {
				return refusal.Invalid.Errorf("[secrets.%s] allow: %v", name, err)
			}
		}
		for _, entry := range c.Policy.Env {
			variable, value, _ := strings.Cut(entry, "=")
			if value = strings.TrimSpace(value); value != "" && value == strings.TrimSpace(secret.Value) {
				slog.Warn("--env gives programs the value of a secret, which they can then print or send; "+
					"drop it, and set programs = true in the secret's table", "env", variable, "secret", name)
			}
		}
	}
	return nil
}

// checkedPolicy checks the parts of the policy that are not paths, and lowers its ceiling to what the backends can do.
func (c Config) checkedPolicy() (policy.Policy, error) {
	p := c.Policy
	var faults arguments.Faults
	for name, language := range c.Languages {
		if err := language.Check(); err != nil {
			faults.Add("[languages.%s]: %w", name, err)
		}
	}
	for _, mode := range []*policy.Mode{&p.Mode, &p.MaxMode} {
		if *mode != "" {
			var err error
			if *mode, err = policy.ParseMode(string(*mode)); err != nil {
				faults.Add("%w", err)
			}
		}
	}
	if p.Mode != "" && p.Lower(p.Mode) != p.Mode {
		faults.Add("--mode %s is above --max-mode %s; change one of them", p.Mode, p.MaxMode)
	}
	for _, entry := range p.Env {
		name, _, hasValue := strings.Cut(entry, "=")
		if !hasValue || name == "" || strings.HasPrefix(name, "GLOVEBOX_") || strings.ContainsRune(entry, 0) {
			faults.Add("--env %.40q: use NAME or NAME=VALUE, with a name that does not start with GLOVEBOX_", name)
		}
	}
	if err := faults.Err(); err != nil || c.Unconfined != nil {
		return p, refusal.Invalid.Wrap(err)
	}
	if p.Mode == policy.DangerFullAccess {
		return p, errors.New("danger-full-access runs programs on the host, which a container backend rules out; " +
			"use --backend native or auto")
	}
	if p.Lower(policy.DangerFullAccess) == policy.DangerFullAccess {
		p.MaxMode, p.MaxModeImplied = policy.WorkspaceWrite, c.Tenant == ""
	}
	return p, nil
}
