package plugin

import (
	"context"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/policy"
)

// A sandbox is a guest that is ready, and known to enforce what was asked for.
type sandbox struct {
	*guest.Sandbox
	backend     backend.Backend
	spec        backend.Spec
	enforcement string
	// wrapped: the host application confines it, since glovebox cannot.
	wrapped bool
}

func (s *Session) openSandbox(ctx context.Context, at *place, scope *Scope) (*sandbox, error) {
	spec, err := s.spec(at)
	if err != nil {
		return nil, err
	}
	sb := &sandbox{backend: s.config.Backend, spec: spec}
	if at.files.Mode == policy.DangerFullAccess {
		sb.backend = s.config.Unconfined
	}
	sb.Sandbox, err = guest.Open(ctx, sb.backend, spec, at.workspace)
	if sb.backend == s.config.Backend && err == nil {
		s.backendWorked.Store(true)
	} else if sb.backend == s.config.Backend && !s.backendWorked.Load() && scope != nil && scope.Confine != nil && s.config.Unconfined != nil {
		// Only a backend that cannot work at all gives way, never one whose engine has just stopped.
		if _, broken := sb.backend.Check(ctx, spec.Image); broken != nil && ctx.Err() == nil {
			err = s.openWrapped(ctx, sb, at, scope)
		}
	}
	if err != nil {
		return nil, err
	}
	if sb.enforcement, err = s.assess(sb, at); err != nil {
		_ = sb.Close()
		return nil, err
	}
	return sb, nil
}

func (s *Session) openWrapped(ctx context.Context, sb *sandbox, at *place, scope *Scope) error {
	sb.backend, sb.wrapped = s.config.Unconfined, true
	host, err := sb.backend.Check(ctx, "")
	if err != nil {
		return err
	}
	argv, _ := guest.Command(guest.Options{})
	argv[0] = host.Python
	if sb.spec.Argv, err = scope.Confine(ctx, argv, at.files.Mode); err != nil {
		return err
	}
	sb.Sandbox, err = guest.Open(ctx, sb.backend, sb.spec, at.workspace)
	return err
}

const aliasedAdvice = "the workspace's filesystem ignores letter case, so git's hooks and config and other guarded paths can be reached by another spelling"

// assess refuses a sandbox that lacks a control the operator asked for, and
// otherwise says how complete its enforcement is.
func (s *Session) assess(sb *sandbox, at *place) (enforcement string, err error) {
	p, info := s.config.Policy, sb.Info()
	g := info.Guarantees
	if sb.Aliased {
		g.Mounts, info.Advice = false, []string{"Here, " + aliasedAdvice + "."}
	}
	confined := at.files.Mode != policy.DangerFullAccess
	own := confined && !sb.wrapped
	var lacking []string
	for _, control := range []struct {
		name          string
		asked, backed bool
	}{
		{"the " + string(at.files.Mode) + " mode", own, g.Files && g.Network},
		{"--memory", p.Memory > 0, g.Memory},
		{"--cpus", p.CPUs > 0, g.CPUs},
		{"--pids", p.Pids > 0, g.Pids},
		{"hidden or read-only paths inside the workspace (--hide, --read, or glovebox's own config and state)", confined && nests(sb.spec.Mounts, at), g.Mounts},
		{"gated network for programs (--allow-net, --public-net all; --program-net=false keeps the rules for http_request alone)",
			confined && !programNetwork(p).ForPrograms().Closed(), sb.Proxy && g.Loopback},
	} {
		if control.asked && !control.backed {
			lacking = append(lacking, control.name)
		}
	}
	switch {
	case len(lacking) > 0:
		advice := append(slices.Clone(info.Advice), "Drop the setting or choose another --backend; glovebox doctor shows what each enforces.")
		return "", refuse("denied", "the %s backend cannot enforce %s here, so nothing was run. %s", info.Name, strings.Join(lacking, ", or "), strings.Join(advice, " "))
	case !confined:
		return "none", nil
	case own && g.Mounts && g.Processes && g.Memory && g.Pids:
		return "full", nil
	}
	return "partial", nil
}

// nests reports whether the operator's choices need one mount to override another.
func nests(mounts []backend.Mount, at *place) bool {
	return slices.ContainsFunc(mounts, func(inner backend.Mount) bool {
		return inner.Access == backend.Hidden ||
			inner.Access == backend.ReadOnly && slices.Contains(at.files.Read, inner.Path) &&
				slices.ContainsFunc(mounts, func(m backend.Mount) bool {
					return m.Access == backend.ReadWrite && hostpath.Within(m.Path, inner.Path)
				})
	})
}

// guestPath returns how the sandbox spells a path of the host.
func (sb *sandbox) guestPath(path string) string {
	if path == "" || sb.Info().Python != "" {
		return path
	}
	return hostpath.InGuest(path)
}

// Warm has a backend that is a [backend.Pool] start spares for the calls to
// come, and returns at once. scope may be nil.
func (s *Session) Warm(scope *Scope) {
	pool, pooled := s.config.Backend.(*backend.Pool)
	mode, _, err := s.modeOf(scope)
	if !pooled || err != nil || mode == policy.DangerFullAccess {
		return
	}
	// The first call will report whatever is wrong.
	if at, err := s.locate(scope, mode); err == nil {
		if spec, err := s.spec(at); err == nil {
			pool.Warm(spec)
		}
	}
}
