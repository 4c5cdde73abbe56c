// Package interpreters keeps a session's lasting Python interpreters: which there are, which call holds each, and
// why one has ended.
package interpreters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// maxAlive is for each owner.
	maxAlive = 4
	// maxRemembered bounds the ended interpreters that are kept for the sake of saying why they ended.
	maxRemembered = 256
)

// A Registry holds the interpreters of a session's owners, who do not see each other's. The zero value is ready for
// use.
type Registry struct {
	mu    sync.Mutex
	slots map[key]*Slot
	alive sync.WaitGroup
}

type key struct{ owner, name string }

// A Slot is the place of the interpreter of one name. One call holds it at a time.
type Slot struct {
	key
	registry *Registry
	queue    *semaphore.Weighted
	// The registry's lock guards these. starting counts against the limit as an interpreter does.
	callers  int
	starting bool
	current  *Interpreter
}

// Acquire waits behind the earlier calls to the same interpreter. The Slot must be released.
func (r *Registry) Acquire(ctx context.Context, owner, name string) (*Slot, error) {
	slot := r.slot(key{owner, name})
	if err := slot.queue.Acquire(ctx, 1); err != nil {
		r.change(func() { slot.callers-- })
		return nil, err
	}
	return slot, nil
}

func (r *Registry) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *Registry) slot(k key) *Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == nil {
		r.slots = map[key]*Slot{}
	}
	if r.slots[k] == nil {
		if len(r.slots) >= maxRemembered {
			maps.DeleteFunc(r.slots, func(_ key, slot *Slot) bool { return slot.callers == 0 && !slot.running() })
		}
		r.slots[k] = &Slot{key: k, registry: r, queue: semaphore.NewWeighted(1)}
	}
	r.slots[k].callers++
	return r.slots[k]
}

// Has reports whether an interpreter of that name is starting, alive, or remembered as having ended.
func (r *Registry) Has(owner, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	slot := r.slots[key{owner, name}]
	return slot != nil && (slot.starting || slot.current != nil)
}

func (s *Slot) running() bool { return s.starting || s.current != nil && s.current.Ended() == nil }

// Release lets the interpreter idle, and the next call have the slot.
func (s *Slot) Release() {
	if s.current != nil {
		s.current.idle()
	}
	s.registry.change(func() { s.callers, s.starting = s.callers-1, false })
	s.queue.Release(1)
}

// Resume stops the slot's interpreter idling, and returns it. It may have ended, and is nil if there has been none.
func (s *Slot) Resume() *Interpreter {
	if s.current != nil {
		s.current.stopIdling()
	}
	return s.current
}

// Reserve takes a place under the limit for an interpreter that is about to be started.
func (s *Slot) Reserve() error {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for _, other := range r.slots {
		if other != s && other.owner == s.owner && other.running() {
			names = append(names, other.name)
		}
	}
	if slices.Sort(names); len(names) >= maxAlive {
		return refusal.Busy.Errorf("there are %d interpreters, which is the limit; use one of %q, with reset if its "+
			"variables can go", len(names), names)
	}
	s.starting = true
	return nil
}

// Start puts a new interpreter in the slot. It lasts until it is ended or lifetime is.
func (s *Slot) Start(lifetime context.Context, config Config) *Interpreter {
	it := &Interpreter{Config: config, freed: make(chan struct{}), stopIdling: func() {}}
	it.lifetime, it.End = context.WithCancelCause(lifetime)
	s.registry.change(func() { s.current = it })
	s.registry.alive.Go(it.freeOnceEnded)
	return it
}

// EndOutside ends those of an owner's interpreters that were started in another mode or workspace.
func (r *Registry) EndOutside(owner string, mode policy.Mode, workspace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, slot := range r.slots {
		switch it := slot.current; {
		case it == nil || slot.owner != owner:
		case it.Box.View.Mode != mode:
			it.End(fmt.Errorf("the mode changed from %s to %s", it.Box.View.Mode, mode))
		case it.Workspace != workspace:
			it.End(errors.New("the workspace changed"))
		}
	}
}

// Close waits until every interpreter, whose lifetime must have ended, has released its sandbox.
func (r *Registry) Close() { r.alive.Wait() }
