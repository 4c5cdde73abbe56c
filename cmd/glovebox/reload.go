package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

const watchInterval = 500 * time.Millisecond

func (h *teamHost) reload(ctx context.Context) {
	// The files are looked at before they are read, so that a change in between leads to another reload.
	h.watcher.loaded = statesOf(h.watcher.paths())
	s, err := h.flags.Load()
	// Revoking comes first, so that neither a mistake elsewhere in the file nor a slow image keeps a token alive.
	// If the file cannot be read at all, the files of tokens that it used to name may still have changed.
	h.server.RevokeExcept(cmp.Or(s, h.current.Load().settings).Credentials())
	if s != nil {
		h.watcher.follow(s.Sources())
	}
	if err == nil {
		err = h.apply(ctx, s)
	}
	if err == nil {
		slog.Info("reloaded", "tenants", len(s.Tenants))
		return
	}
	h.server.NoteFailedReload()
	kept := "except for tokens that were removed or changed"
	if s == nil {
		kept = "and so does any token that was removed from the config"
	}
	slog.Error("the reload failed, so the old settings stay, "+kept, "error", err)
}

func (h *teamHost) apply(ctx context.Context, s *config.Settings) error {
	served := h.current.Load()
	if changed := restartKeys(served.settings, s); len(changed) > 0 {
		return fmt.Errorf("%s can change only with a restart", strings.Join(changed, ", "))
	}
	setup, err := h.read(s)
	if err != nil {
		return err
	}
	err = h.untilChanged(ctx, func(ctx context.Context) error { return tryImages(ctx, setup, served.team.Tenants) })
	if err != nil {
		return err
	}
	if err := h.server.Apply(setup.team); err != nil {
		return err
	}
	h.install(setup)
	setMemoryLimit(setup.team)
	return nil
}

// restartKeys names the settings that differ, of those that a reload cannot change.
func restartKeys(old, next *config.Settings) (changed []string) {
	for key, differs := range map[string]bool{
		"listen":         old.Listen != next.Listen,
		"the use of TLS": (old.TLSCert == "") != (next.TLSCert == ""),
		"behind_proxy":   old.BehindProxy != next.BehindProxy,
		"backend":        old.Backend != next.Backend,
		"runtime":        old.Runtime != next.Runtime,
		"python":         old.Python != next.Python,
		"fork":           old.Fork != next.Fork,
		"state_dir":      old.StateDir != next.StateDir,
		"audit_log":      old.AuditLog != next.AuditLog,
		"peers":          !slices.Equal(old.Peers, next.Peers),
		"[kubernetes]":   fmt.Sprint(old.Kubernetes) != fmt.Sprint(next.Kubernetes),
	} {
		if differs {
			changed = append(changed, key)
		}
	}
	slices.Sort(changed)
	return changed
}

// untilChanged gives up slow work when the operator's files change again, since that change may revoke a token.
func (h *teamHost) untilChanged(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	for ticks := time.Tick(watchInterval); ; {
		select {
		case err := <-done:
			return err
		case <-ticks:
			if h.watcher.changed() {
				return errors.New("the files changed again while a new image was being tried")
			}
		}
	}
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

// follow changes which files are watched. It keeps what it knows of those that stay, and takes the others as read.
func (w *fileWatcher) follow(paths []string) {
	known := w.loaded
	w.loaded = statesOf(paths)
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
