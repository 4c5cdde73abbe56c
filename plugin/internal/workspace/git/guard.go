package git

import (
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// A Guard protects git for one session. It knows which runs are going on, so that a new run does not take what they
// planted for the user's. The zero value is ready for use.
type Guard struct {
	mu      sync.RWMutex // held for writing during a sweep, so that no Inspect sees one half done
	watches map[*Watch]bool
}

// Inspect finds the repositories in and around the writable roots. It only reads, and never fails.
func (g *Guard) Inspect(opts Options) Layout {
	if opts.ReadOnly {
		return inspect(opts, nil)
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	var inUse []string
	for w := range g.watches {
		// A run in another workspace protects more than this one may, such as this worktree's own index.
		if slices.Equal(w.layout.named, opts.roots()) {
			inUse = append(inUse, w.layout.found...)
		}
	}
	l := inspect(opts, inUse)
	l.awaits = map[string][]*atomic.Bool{}
	for w := range g.watches {
		l.inherit(w)
	}
	return l
}

// inherit takes over what an earlier run expects wherever that differs from what l found. The difference is that run's
// to put right and to report. Once it has done so, l's run could make the same change again, and must check too.
func (l *Layout) inherit(earlier *Watch) {
	for path, want := range earlier.layout.expected {
		if l.roots.hold(path) && (l.expected[path] != want || l.awaits[path] != nil) {
			l.expected[path] = want
			l.awaits[path] = append(l.awaits[path], earlier.swept)
		}
	}
}

// Prepare gives each repository that lacks one an empty hooks folder, as git init would have, and returns a Layout that
// protects it. One that cannot be made stays Absent. Call it just before a run that may write.
func (l Layout) Prepare() Layout {
	var made roots
	for _, path := range l.hooks {
		visit(l.roots.of(path), path, func(dir *os.Root, name string) {
			if dir.Mkdir(name, 0o777) == nil {
				ownLikeParent(dir, name)
			}
			if info, err := dir.Lstat(name); err == nil && info.IsDir() {
				made = append(made, path)
			}
		}, nil)
	}
	if made == nil {
		return l
	}
	l.hooks = nil
	l.Protected = slices.Sorted(slices.Values(slices.Concat(l.Protected, made)))
	l.Absent = slices.DeleteFunc(slices.Clone(l.Absent), made.hold)
	l.expected = maps.Clone(l.expected)
	maps.DeleteFunc(l.expected, func(path string, _ expectation) bool { return made.hold(path) })
	return l
}

// A Watch follows one run that can write.
type Watch struct {
	guard  *Guard
	layout Layout
	swept  *atomic.Bool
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
	w := &Watch{guard: g, layout: l, swept: new(atomic.Bool)}
	g.watches[w] = true
	return w
}

// Sweep undoes what mounts cannot prevent, and deletes nothing. Call it when the guest reports its end, and again once
// the backend says that all is gone.
func (w *Watch) Sweep() []SetAside {
	w.guard.mu.Lock()
	defer w.guard.mu.Unlock()
	w.swept.Store(true)
	l := w.layout
	var changes []SetAside
	for _, path := range slices.Sorted(maps.Keys(l.expected)) {
		if !slices.ContainsFunc(l.awaits[path], func(swept *atomic.Bool) bool { return !swept.Load() }) {
			changes = append(changes, l.expected[path].enforce(l.roots.of(path), path)...)
		}
	}
	return changes
}

// End follows the last Sweep.
func (w *Watch) End() {
	w.guard.mu.Lock()
	defer w.guard.mu.Unlock()
	w.swept.Store(true)
	delete(w.guard.watches, w)
}
