// Package interpreters keeps a session's lasting Python interpreters: which there are, whose turn it is at each, and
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
	seats map[key]*Seat
	alive sync.WaitGroup
}

type key struct{ owner, name string }

// A Seat is the place of the interpreter of one name. One call holds it at a time.
type Seat struct {
	key
	registry *Registry
	queue    *semaphore.Weighted
	// The registry's lock guards these. starting counts against the limit as an interpreter does.
	callers  int
	starting bool
	current  *Interpreter
}

// Take waits behind the earlier calls to the same interpreter. The Seat must be left.
func (r *Registry) Take(ctx context.Context, owner, name string) (*Seat, error) {
	seat := r.seat(key{owner, name})
	if err := seat.queue.Acquire(ctx, 1); err != nil {
		r.change(func() { seat.callers-- })
		return nil, err
	}
	return seat, nil
}

func (r *Registry) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *Registry) seat(k key) *Seat {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seats == nil {
		r.seats = map[key]*Seat{}
	}
	if r.seats[k] == nil {
		if len(r.seats) >= maxRemembered {
			maps.DeleteFunc(r.seats, func(_ key, seat *Seat) bool { return seat.callers == 0 && !seat.occupied() })
		}
		r.seats[k] = &Seat{key: k, registry: r, queue: semaphore.NewWeighted(1)}
	}
	r.seats[k].callers++
	return r.seats[k]
}

func (s *Seat) occupied() bool { return s.starting || s.current != nil && s.current.Ended() == nil }

// Leave lets the interpreter rest, and the next call have the seat.
func (s *Seat) Leave() {
	if s.current != nil {
		s.current.rest()
	}
	s.registry.change(func() { s.callers, s.starting = s.callers-1, false })
	s.queue.Release(1)
}

// Wake returns the seat's last interpreter, which may have ended, or nil if it has had none.
func (s *Seat) Wake() *Interpreter {
	if s.current != nil {
		s.current.wake()
	}
	return s.current
}

// Reserve takes a place under the limit for an interpreter that is about to be started.
func (s *Seat) Reserve() error {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for _, other := range r.seats {
		if other != s && other.owner == s.owner && other.occupied() {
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

// Start puts a new interpreter in the seat. It lasts until it is ended or life is.
func (s *Seat) Start(life context.Context, config Config) *Interpreter {
	it := &Interpreter{Config: config, freed: make(chan struct{}), wake: func() {}}
	it.life, it.End = context.WithCancelCause(life)
	s.registry.change(func() { s.current = it })
	s.registry.alive.Go(it.freeOnceEnded)
	return it
}

// Follow ends those of an owner's interpreters that were started in another mode or workspace.
func (r *Registry) Follow(owner string, mode policy.Mode, workspace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, seat := range r.seats {
		switch it := seat.current; {
		case it == nil || seat.owner != owner:
		case it.Box.View.Mode != mode:
			it.End(fmt.Errorf("the mode changed from %s to %s", it.Box.View.Mode, mode))
		case it.Workspace != workspace:
			it.End(errors.New("the workspace changed"))
		}
	}
}

// Close waits until every interpreter, whose life must have ended, has released its sandbox.
func (r *Registry) Close() { r.alive.Wait() }
