package git

import (
	"sync"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A Guard protects git for one session. It knows which runs are going on, so that a new run does not take what they
// planted for the user's. The zero value is ready for use.
type Guard struct {
	mu      sync.RWMutex
	watches map[*Watch]bool
}

// Inspect finds the repositories in and around the writable roots. It only reads, and never fails: what it cannot
// understand is protected whole, with a note.
func (g *Guard) Inspect(opts Options) Layout {
	g.mu.RLock()
	defer g.mu.RUnlock()
	layout, err := inspect(opts)
	if err != nil && !opts.ReadOnly {
		return Layout{Protected: append([]string{opts.Workspace}, opts.Writable...), Notes: []string{inert.Line(err.Error())}}
	}
	for watch := range g.watches {
		layout.inherit(watch.layout)
	}
	return layout
}

// A Watch follows one run that can write.
type Watch struct {
	guard  *Guard
	layout Layout
}

// A SetAside is a path that Sweep found changed, and put right.
type SetAside struct {
	Path string
	// Reason is an inert line that says what was done, and how to restore it.
	Reason string
}

// Watch notes that a run with this layout begins.
func (g *Guard) Watch(l Layout) *Watch {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.watches == nil {
		g.watches = map[*Watch]bool{}
	}
	w := &Watch{guard: g, layout: l}
	g.watches[w] = true
	return w
}

// Sweep undoes what mounts cannot prevent. Call it when the guest reports its end, and again once the sandbox is gone.
func (w *Watch) Sweep() []SetAside {
	var found []SetAside
	for _, path := range w.layout.sweep() {
		found = append(found, SetAside{path, "git on the host would obey it, so it was renamed to end in " + asideSuffix})
	}
	return found
}

// End follows the last Sweep.
func (w *Watch) End() {
	w.guard.mu.Lock()
	defer w.guard.mu.Unlock()
	delete(w.guard.watches, w)
}
