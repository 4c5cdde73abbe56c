package sandbox

import (
	"context"
	"errors"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
)

var errDiskLimit = errors.New("too much was written")

// track has the guest tell tracker of a run's writes, and stops the run at the disk limit.
func (s *Sandbox) track(ctx context.Context, stop func(error), tracker *changes.Tracker, request *client.Program) {
	if !s.Watched {
		tracker.Unwatched()
		return
	}
	request.Watcher, request.Writes.CountUnnamed = watcher{tracker}, tracker.Limited()
	if tracker.Limited() {
		go tracker.Guard(ctx, func() { stop(errDiskLimit) })
	}
}

// A watcher tells a tracker of each change before the guest makes it.
type watcher struct{ *changes.Tracker }

func (w watcher) Ask(ctx context.Context, change protocol.Change) protocol.Verdict {
	const diskQuotaExceeded = 122 // Linux's EDQUOT
	switch change.Op {
	case protocol.Create, protocol.Write, protocol.Mkdir:
		if !w.MayWrite(change.Path) {
			return protocol.Verdict{Errno: diskQuotaExceeded}
		}
	case protocol.Rename, protocol.Exchange:
		w.Moving(ctx, change.From)
		w.Moving(ctx, change.Path)
	}
	w.Changing(ctx, change.Path)
	return protocol.Verdict{}
}

func (watcher) Draft(context.Context, protocol.Draft) {}
func (watcher) Notify(protocol.Notices)               {}

// settle adds what a run that has ended changed to its Exit.
func (e *Exit) settle(tracker *changes.Tracker) {
	if !e.Reported {
		tracker.Cut()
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
		fault := protocol.Fault{Errno: refusal.Errno, Paths: []protocol.FaultPath{{Path: refusal.Path, Missing: refusal.Missing}}}
		switch {
		case !exit.failed() && refusal.Probe:
		case hostpath.Within(s.View.Root, path):
			faults = append(faults, fault)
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
