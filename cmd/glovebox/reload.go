package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

const watchInterval = 500 * time.Millisecond

func (h *teamHost) reload() {
	// The files are looked at before they are read, so that a change in between leads to another reload.
	h.watcher.watch(h.watcher.paths())
	s, err := h.flags.Load()
	if s != nil {
		h.watcher.follow(s.Sources())
	}
	if err == nil {
		err = h.apply(s)
	}
	if err == nil {
		slog.Info("reloaded", "tenants", len(s.Tenants))
		return
	}
	// A mistake elsewhere in the file must not keep a token alive.
	if s == nil {
		s = h.current.Load().settings
	}
	h.server.Keep(s.Credentials)
	slog.Error("the reload failed, so the old settings stay, except for tokens that were removed or changed",
		"error", err)
}

func (h *teamHost) apply(s *config.Settings) error {
	fixed := func(s *config.Settings) any {
		return [...]any{
			s.Listen, s.TLSCert == "", s.BehindProxy, s.Backend, s.Runtime, s.Python, s.StateDir, s.AuditLog,
			s.Fork, fmt.Sprint(s.Peers, s.Kubernetes),
		}
	}
	if fixed(s) != fixed(h.current.Load().settings) {
		return errors.New("listen, the use of TLS, behind_proxy, backend, runtime, python, fork, state_dir, " +
			"audit_log, peers and [kubernetes] change only with a restart")
	}
	setup, err := h.read(s)
	if err != nil {
		return err
	}
	if err := h.server.Apply(setup.team); err != nil {
		return err
	}
	h.install(setup)
	limitGarbage(setup.team)
	return nil
}

// A fileWatcher notices that files have changed. It looks for itself, since no notification works for every way of
// replacing a file: Kubernetes turns a link in a folder above it.
type fileWatcher struct {
	// loaded is the state of each file when it was last read, and seen when it was last looked at.
	loaded, seen map[string]fileState
}

type fileState struct {
	size, modified int64
	mode           os.FileMode
}

func statesOf(paths []string) map[string]fileState {
	states := map[string]fileState{}
	for _, path := range paths {
		states[path] = fileState{}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			states[path] = fileState{info.Size(), info.ModTime().UnixNano(), info.Mode()}
		}
	}
	return states
}

func (w *fileWatcher) paths() []string { return slices.Collect(maps.Keys(w.loaded)) }

// watch takes the files as they are now for those that were read.
func (w *fileWatcher) watch(paths []string) { w.loaded = statesOf(paths) }

// follow changes which files are watched, and keeps what it knows of those that stay.
func (w *fileWatcher) follow(paths []string) {
	known := w.loaded
	w.watch(paths)
	for path := range w.loaded {
		if state, ok := known[path]; ok {
			w.loaded[path] = state
		}
	}
}

// changed reports a change once it has settled, so that a file which is being written is not read half way.
func (w *fileWatcher) changed() bool {
	before := w.seen
	w.seen = statesOf(w.paths())
	return !maps.Equal(w.seen, w.loaded) && maps.Equal(w.seen, before)
}
