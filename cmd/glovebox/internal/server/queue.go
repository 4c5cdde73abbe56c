package server

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// A queue shares the places for running programs between tenants.
type queue struct {
	patience time.Duration // how long a call waits for a place

	mu                    sync.Mutex
	maxRunning, maxQueued int
	running, queued       int
	turns                 uint64
	lanes                 []*lane // those in which someone waits
}

// A lane is one tenant's part of a queue, whose lock guards it.
type lane struct {
	maxRunning, running int
	lastTurn            uint64
	waiting             []chan bool // oldest first; each is told whether it got a place
}

func busy(format string, args ...any) error {
	return &plugin.Error{Code: "busy", Err: fmt.Errorf("the server is busy: %s; nothing was run, so try again shortly", fmt.Sprintf(format, args...))}
}

// admit waits for a place, and returns the function that gives it back.
func (q *queue) admit(ctx context.Context, l *lane) (release func(), err error) {
	answer := make(chan bool, 1)
	q.change(func() {
		if q.queued++; len(l.waiting) == 0 {
			q.lanes = append(q.lanes, l)
		}
		l.waiting = append(l.waiting, answer)
	})
	release = sync.OnceFunc(func() { q.change(func() { q.running--; l.running-- }) })
	select {
	case granted := <-answer:
		if granted {
			return release, nil
		}
		return nil, busy("its queue is full")
	case <-time.After(q.patience):
		err = busy("no place for a program came free in %v (background jobs hold one each)", q.patience)
	case <-ctx.Done():
		err = ctx.Err()
	}
	q.change(func() {
		if i := slices.Index(l.waiting, answer); i >= 0 {
			q.answer(l, i, false)
		}
	})
	if <-answer {
		release()
	}
	return nil, err
}

// change applies an edit, then fills the free places and trims the queue.
func (q *queue) change(edit func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit()
	for q.running < q.maxRunning {
		next := q.next()
		if next == nil {
			break
		}
		q.turns++
		q.running, next.running, next.lastTurn = q.running+1, next.running+1, q.turns
		q.answer(next, 0, true)
	}
	// Whoever has most in the queue makes room, so a flood keeps nobody else out.
	for q.queued > q.maxQueued {
		longest := slices.MaxFunc(q.lanes, func(a, b *lane) int {
			if len(a.waiting) == len(b.waiting) {
				return a.running - b.running
			}
			return len(a.waiting) - len(b.waiting)
		})
		q.answer(longest, len(longest.waiting)-1, false)
	}
}

// next picks the lane with the fewest running and, of several, the one served longest ago.
func (q *queue) next() (best *lane) {
	for _, l := range q.lanes {
		if l.running < l.maxRunning && (best == nil || l.running < best.running || l.running == best.running && l.lastTurn < best.lastTurn) {
			best = l
		}
	}
	return best
}

func (q *queue) answer(l *lane, i int, granted bool) {
	l.waiting[i] <- granted
	q.queued--
	if l.waiting = slices.Delete(l.waiting, i, i+1); len(l.waiting) == 0 {
		q.lanes = slices.DeleteFunc(q.lanes, func(other *lane) bool { return other == l })
	}
}

// load returns a lane's numbers.
func (q *queue) load(l *lane) (running, queued, limit int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return l.running, len(l.waiting), l.maxRunning
}

func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running == 0
}
