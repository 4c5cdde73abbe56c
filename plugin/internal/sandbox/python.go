package sandbox

import (
	"context"
	"fmt"
	"os"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

// An interpreter is an image's.
type interpreter struct {
	protocol.Python
	image string
}

// Version returns Python's version in the confined modes, or "" if no sandbox has told it yet.
func (l *Launcher) Version() string {
	if known := l.interpreter.Load(); known != nil {
		return known.Version
	}
	return ""
}

// FindPython sets Version and Site, or fails if the sandbox has no Python. A command pays for that only if it asks.
func (s *Sandbox) FindPython(ctx context.Context) error {
	image := s.Info().ImageID
	switch known := s.launcher.interpreter.Load(); {
	case s.NoPython != "":
		return refusal.Unavailable.Errorf("the image has no %s, so it can run only commands, with exec; choose one "+
			"that has it with --image, or leave --image out to use glovebox's own", s.NoPython)
	case s.Interpreter.Version != "":
	case known != nil && known.image == image:
		s.Interpreter = known.Python
	default:
		if err := s.Probe(ctx); err != nil {
			return refusal.Unavailable.Wrap(err)
		}
	}
	if s.View.Confined() {
		s.launcher.interpreter.Store(&interpreter{s.Interpreter, image})
	}
	s.Version = s.Interpreter.Version
	return nil
}

// Site returns a text that changes when packages are added to the interpreter or taken from it. An image's stay.
func (s *Sandbox) Site() (state string) {
	for _, folder := range s.Interpreter.Sites {
		if info, err := os.Stat(folder); err == nil && s.OnHostPython() {
			state += fmt.Sprintln(info.ModTime().UnixNano(), folder)
		}
	}
	return state
}

// expecting returns the options of a sandbox that preloads from env, if there is anything to gain by that.
func expecting(options protocol.Options, env protocol.Environment) protocol.Options {
	if len(options.Preload) > 0 {
		options.Environment = env
	}
	return options
}

// WillUse tells the sandbox the environment of its Python program, so that the next like it finds a spare that has
// preloaded from there.
func (s *Sandbox) WillUse(env protocol.Environment) {
	if pool, pooled := s.backend.(backend.Pooled); pooled && !env.IsZero() && len(s.options.Preload) > 0 && s.Watched {
		pool.Warm(s.launcher.guestSpec(s.View, s.spec, expecting(s.options, env)))
	}
}
