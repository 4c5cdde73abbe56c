package sandbox

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

var errDiskLimit = errors.New("too much was written")

// track has the guard decide on a run's writes and tracker, if there is one, follow them. It stops the run at the disk
// limit.
func (s *Sandbox) track(ctx context.Context, stop func(error), tracker *changes.Tracker, request *client.Program) {
	if !s.Watched {
		if tracker != nil {
			tracker.Unwatched()
		}
		return
	}
	request.Watcher, request.Writes.Ask = watcher{s.protection.guard, tracker}, workspace.AskNames
	if request.Writes.CountUnnamed = tracker != nil && tracker.Limited(); request.Writes.CountUnnamed {
		tracker.CountHome(s.spec.Home)
		go tracker.Guard(ctx, func() { stop(errDiskLimit) })
	}
}

// A watcher asks the guard about each change, and tells the tracker of it before it is made.
type watcher struct {
	guard   *workspace.Guard
	tracker *changes.Tracker
}

func (w watcher) Ask(ctx context.Context, change protocol.Change) protocol.Verdict {
	const nameTooLong, diskQuotaExceeded = 36, 122 // Linux's numbers, whatever the host is
	verdict, err := w.guard.Decide(change, w.before(ctx))
	switch {
	case errors.Is(err, syscall.EDQUOT):
		verdict.Errno = diskQuotaExceeded
	case errors.Is(err, syscall.ENAMETOOLONG):
		verdict.Errno = nameTooLong
	}
	switch {
	case w.tracker == nil:
	case err != nil:
		w.tracker.Made() // No notice follows.
	case verdict.Free != "" && !w.tracker.MayFill(verdict.Free, change):
		verdict.Free = ""
	}
	return verdict
}

func (w watcher) before(ctx context.Context) workspace.Before {
	announced := false
	return func(change protocol.Change) error {
		if w.tracker == nil {
			return ctx.Err()
		}
		// The guard has made the last one itself, and this one may move that file.
		if announced {
			w.tracker.Made()
		}
		announced = true
		return w.tracker.Before(ctx, change)
	}
}

func (w watcher) Draft(ctx context.Context, draft protocol.Draft) {
	_ = w.guard.Draft(draft.Path, draft.Content, w.before(ctx)) // The guard reports what it refuses.
	if w.tracker != nil {
		w.tracker.Made()
	}
}

func (w watcher) Notify(notices protocol.Notices) {
	// Until the guard lets go, no other run can move what the tracker is to look at.
	if w.tracker != nil {
		w.tracker.After(notices)
	}
	w.guard.Notify(notices)
}

func (w watcher) Unnamed(bytes int64) {
	if w.tracker != nil {
		w.tracker.Unnamed(bytes)
	}
}

// addChanges adds what a run that has ended changed to its Exit.
func (e *Exit) addChanges(tracker *changes.Tracker) {
	if !e.Reported {
		tracker.Aborted()
	}
	e.diskFull = tracker.Exceeded()
	e.effects, e.effectNotes = tracker.Finish()
}

// refusedWrites returns the writes that the sandbox refused, as far as they matter. Libraries try many a cache and
// carry on, so after a run that succeeded only those in the workspace do.
func (s *Sandbox) refusedWrites(exit Exit) (faults []protocol.Fault) {
	var outside []protocol.Fault
	for _, refusal := range exit.Refusals {
		path := s.View.Unaliased(hostpath.FromGuest(refusal.Path))
		if slices.ContainsFunc(s.spec.Mounts, func(m backend.Mount) bool { return m.Path == path }) &&
			!s.View.CheckWrite(filepath.Dir(path)).Allowed {
			refusal.Errno = "EBUSY" // However it was refused, a path that is shared by itself cannot be removed.
		}
		paths := []protocol.FaultPath{{Path: refusal.Path, Missing: refusal.Missing}}
		fault := protocol.Fault{Errno: refusal.Errno, Paths: paths}
		switch {
		case !exit.failed() && refusal.Probe:
		case hostpath.Within(s.View.Root, path):
			faults = append(faults, fault)
		case refusal.Missing != "" && s.inPrivateTmp(refusal.Missing):
			// The program is free to make that folder, and usually does next, whatever the host's /tmp holds.
		case exit.failed() && !isSystemCache(refusal.Path):
			outside = append(outside, fault)
		}
	}
	return append(faults, outside...)
}

// isSystemCache tells the places that C libraries try for any user, and do without.
func isSystemCache(path string) bool {
	return strings.HasPrefix(path, "/var/cache/fontconfig") || strings.HasPrefix(path, "/var/lib/libuuid/")
}
