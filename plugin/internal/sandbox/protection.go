package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

var errExposed = errors.New("a hidden file or a secret lost its cover")

// protection keeps one sandbox from protected files and secrets, for as long as it lives.
type protection struct {
	guard *workspace.Guard
	// watch is nil where nothing can be covered, and sweep where the guard decides on every change.
	watch *workspace.Watch
	sweep *workspace.Sweep
	// unswept says that a process may have run since the last sweep.
	unswept bool
	// exposure says why the sandbox had to end. stop ends the run that is under way, if there is one.
	exposure atomic.Pointer[string]
	stop     atomic.Pointer[context.CancelCauseFunc]
}

// needsMounts reports whether a program could get past the guest to a protected path, and mounts could stop it.
func (s *Sandbox) needsMounts() bool {
	return s.View.Writable() && s.Info().Guarantees.Mounts && (!s.Watched || s.Racy)
}

// protect begins to protect the workspace from a run, which stop ends.
func (s *Sandbox) protect(stop context.CancelCauseFunc) {
	p := &s.protection
	p.stop.Store(&stop)
	if p.guard != nil || !s.View.Confined() || s.View.Root == "" {
		return
	}
	p.guard = s.View.Guard(Network(s.launcher.config.Policy))
	if s.View.Writable() && !s.Watched {
		p.sweep = p.guard.Sweep()
	}
	if s.Info().Guarantees.Mounts {
		p.watch = p.guard.Watch(p.sweep == nil, func(note string) {
			p.exposure.Store(&note)
			if stop := p.stop.Load(); stop != nil {
				(*stop)(errExposed)
			} else {
				closeGuest(s.Sandbox)
			}
		})
	}
}

// reportProtection returns what was refused during a run that has ended, and what its caller should know.
func (s *Sandbox) reportProtection(exit Exit) (denials []*policy.Denial, notes []string) {
	p := &s.protection
	if p.stop.Store(nil); p.guard == nil {
		return nil, nil
	}
	if p.sweep != nil {
		p.sweep.Finish()
		p.unswept = exit.Alive || !exit.Reported
	}
	denials, notes = p.guard.Report()
	if p.watch != nil {
		notes = append(notes, p.watch.Read()...)
	} else if s.View.HasSecrets() {
		notes = append(notes, "sandbox: partial enforcement; with no user namespaces there is no stand-in for files "+
			"such as .env, so programs can read their secrets")
	}
	if note := p.exposure.Load(); note != nil {
		closeGuest(s.Sandbox)
		notes = append(notes, *note)
	}
	return denials, notes
}

// end follows the sandbox's own end.
func (p *protection) end() {
	if p.watch != nil {
		p.watch.Close()
	}
	if p.unswept {
		p.sweep.Finish()
		late, _ := p.guard.Report()
		for _, denial := range late {
			slog.Warn("a protected file changed after a run's end was reported",
				"path", denial.Path, "why", denial.Reason)
		}
	}
}
