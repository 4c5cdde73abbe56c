package sandbox

import (
	"context"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// OnHostPython reports whether confined programs will run on the host's interpreter, and not on an image's.
func (l *Launcher) OnHostPython(ctx context.Context) bool {
	if known := l.hostPython.Load(); known != nil {
		return *known
	}
	info, err := l.config.Backend.Check(ctx, l.config.Image)
	if err == nil {
		l.hostPython.Store(new(info.Python != ""))
	}
	return info.Python != ""
}

// expecting returns the Spec of a sandbox that preloads from env, if there is anything to gain by that.
func (l *Launcher) expecting(view workspace.View, spec backend.Spec, env guest.Environment) backend.Spec {
	if len(l.config.Preload) > 0 && view.Confined() && env.Encode() != "" {
		spec.Env = env.Expecting(spec.Env)
	}
	return spec
}

// WillUse tells the sandbox the environment of its Python program, so that the next like it finds a spare that has
// preloaded from there.
func (s *Sandbox) WillUse(env guest.Environment) {
	l := s.launcher
	if env.Encode() == "" {
		return
	}
	s.PreloadError = "" // It was the bare interpreter's, and the module may be in env.
	if pool, pooled := s.backend.(backend.Pooled); pooled && len(l.config.Preload) > 0 && s.Watched {
		pool.Warm(l.expecting(s.View, s.spec, env))
	}
}
