// Package sandbox takes one sandbox from Open to Close.
//
// A [Launcher] turns a workspace's View into a backend's Spec, gets a guest, and refuses it unless it enforces what the
// operator asked for. Exec runs a program there and returns an [Exit], which Explain weighs against the policy.
package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/ports"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Sandbox is a guest that is ready, and known to enforce what was asked for. It must be released.
type Sandbox struct {
	*client.Sandbox
	View workspace.View
	// Enforcement is "full", "partial" or "none".
	Enforcement string
	// Version is Python's. It is set for a Python program, and otherwise by FindPython.
	Version string

	launcher *Launcher
	backend  backend.Backend
	// spec has no guest yet, and options are that guest's.
	spec    backend.Spec
	options protocol.Options
	// dialFailure waits here for the Exit of the run that is under way.
	dialFailure atomic.Pointer[gate.Error]
	// reached has the other runs that it has connected to, by port, in the same way.
	reached sync.Map
	// wrapped says that the host application confines it, since glovebox cannot.
	wrapped    bool
	protection protection
	decisions  decisionRelay
	// run is how other runs know its programs, if they may. While they can reach it, registration undoes that.
	run          *ports.Run
	registration atomic.Pointer[func()]
}

// A Wrapper puts a command inside a host application's own sandbox.
type Wrapper func(ctx context.Context, argv []string, mode policy.Mode) ([]string, error)

// Open gets a sandbox that shows view. wrap may be nil; it is used only if the backend cannot work at all. python is
// nil for a command, and otherwise the environment that the Python program is likely to have.
func (l *Launcher) Open(
	ctx context.Context, view workspace.View, wrap Wrapper, python *protocol.Environment,
) (*Sandbox, error) {
	byMounts := view.MountsWereNeeded()
	s, err := l.open(ctx, view, byMounts, wrap, python)
	// Only a sandbox can tell whether protected paths need mounts, and by then it has its own.
	if err == nil && view.Writable() && s.needsMounts() != byMounts {
		view.RememberMountsNeeded(!byMounts)
		s.Release()
		s, err = l.open(ctx, view, !byMounts, wrap, python)
	}
	if err == nil && !s.Info().Guarantees.Mounts && s.View.NoteNoMounts() {
		s.Release()
		return l.open(ctx, view, false, wrap, python)
	}
	return s, err
}

func (l *Launcher) open(
	ctx context.Context, view workspace.View, byMounts bool, wrap Wrapper, python *protocol.Environment,
) (*Sandbox, error) {
	view, spec, options, err := l.plan(ctx, view, byMounts)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{View: view, launcher: l, backend: l.config.Backend, spec: spec}
	if !view.Confined() {
		s.backend = l.config.Unconfined
	}
	// A spare is made before its program is known.
	_, pooled := s.backend.(backend.Pooled)
	options.Python = python != nil || pooled
	if s.options = options; python != nil {
		options = expecting(options, *python)
	}
	s.Sandbox, err = client.Open(ctx, s.backend, l.guestSpec(view, spec, options), python != nil)
	if view.Confined() && err == nil {
		l.worked.Store(true)
	} else if view.Confined() && wrap != nil && l.neverWorks(ctx) {
		err = s.openWrapped(ctx, wrap)
	}
	if err != nil {
		return nil, err
	}
	s.Enforcement, err = s.assess()
	if err == nil && python != nil {
		err = s.FindPython(ctx)
	}
	if err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// neverWorks tells a backend that cannot work here from one whose engine has just stopped, which must not give way.
func (l *Launcher) neverWorks(ctx context.Context) bool {
	if l.worked.Load() || l.config.Unconfined == nil {
		return false
	}
	_, err := l.config.Backend.Check(ctx, l.config.Image)
	return err != nil && ctx.Err() == nil
}

func (s *Sandbox) openWrapped(ctx context.Context, wrap Wrapper) error {
	s.backend, s.wrapped = s.launcher.config.Unconfined, true
	self, err := protocol.Binary()
	if err != nil {
		return err
	}
	spec := s.launcher.guestSpec(s.View, s.spec, protocol.Options{})
	if spec.Argv, err = wrap(ctx, []string{self}, s.View.Mode); err != nil {
		return err
	}
	s.Sandbox, err = client.Open(ctx, s.backend, spec, false)
	return err
}

// OpenHelper starts a guest on the same interpreter, for work of glovebox's own. It has only these mounts, nothing of
// the operator's environment, and limits no lower than floor. The caller closes it.
func (s *Sandbox) OpenHelper(
	ctx context.Context, mounts []backend.Mount, floor backend.Limits,
) (*client.Sandbox, error) {
	b, spec := s.backend, s.spec
	if pool, pooled := b.(backend.Pooled); pooled {
		b = pool.Unpooled()
	}
	if spec.Limits.Memory > 0 {
		spec.Limits.Memory, spec.Limits.Pids = max(spec.Limits.Memory, floor.Memory), max(spec.Limits.Pids, floor.Pids)
	}
	spec.Mounts, spec.Links, spec.Home = mounts, nil, ""
	helper, err := client.Open(ctx, b, client.Spec(spec, protocol.Options{Confined: true, Python: true}, nil), true)
	if err != nil {
		return nil, err
	}
	if helper.Info().ImageID != s.Info().ImageID || helper.Interpreter.Version != s.Version {
		closeGuest(helper)
		return nil, errors.New("the image or the interpreter changed during the call; try again")
	}
	return helper, nil
}

// Limits returns the limits that the sandbox was asked to enforce.
func (s *Sandbox) Limits() backend.Limits { return s.spec.Limits }

// OnHostPython reports whether programs run on the host's interpreter, and not on an image's.
func (s *Sandbox) OnHostPython() bool { return s.Info().Python != "" }

// GuestPath returns how the sandbox spells a path of the host.
func (s *Sandbox) GuestPath(path string) string {
	if path == "" || s.OnHostPython() {
		return path
	}
	return hostpath.InGuest(path)
}

// Release frees the sandbox. An engine takes many times longer over that than a short program runs, so the caller does
// not wait for it.
func (s *Sandbox) Release() {
	l := s.launcher
	s.unregister()
	l.closingSlots <- struct{}{}
	gone := make(chan struct{})
	earlier := l.gone.Swap(&gone)
	l.closing.Go(func() {
		closeGuest(s.Sandbox)
		s.protection.end()
		if <-l.closingSlots; earlier != nil {
			<-*earlier
		}
		close(gone)
	})
}

// AwaitReleased waits until each sandbox that has been released so far is gone.
func (l *Launcher) AwaitReleased() {
	if gone := l.gone.Load(); gone != nil {
		<-*gone
	}
}

func closeGuest(g *client.Sandbox) {
	if err := g.Close(); err != nil {
		slog.Error("a sandbox could not be freed", "backend", g.Info().Name, "error", err)
	}
}
