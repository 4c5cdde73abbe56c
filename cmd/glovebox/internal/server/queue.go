package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// places counts programs against a limit.
type places struct {
	limit, running int
	// lasting counts the jobs and interpreters among those running.
	lasting int
}

// hasRoom keeps the last quarter of the places for foreground calls, unless there is only one.
func (p *places) hasRoom(lasting bool) bool {
	return p.running < p.limit && (!lasting || p.lasting < max(p.limit*3/4, 1))
}

func (p *places) count(change int, lasting bool) {
	p.running += change
	if lasting {
		p.lasting += change
	}
}

// A queue shares the places for running programs between tenants.
type queue struct {
	maxWait time.Duration

	mu sync.Mutex
	places
	maxQueued, queued int
	turns             uint64
	lanes             []*lane // those in which someone waits
}

// A lane is one tenant's part of a queue, whose lock guards it.
type lane struct {
	places
	lastTurn uint64
	queued   int       // those waiting that count towards maxQueued
	asleep   int       // programs that have given up their place
	waiting  []*waiter // oldest first
}

// A need is what a program asks of the queue.
type need struct {
	// lasting is for a job or an interpreter.
	lasting bool
	// A patient program waits for as long as it takes, and does not count towards maxQueued.
	patient bool
	// since is when its call first came, if that was before now.
	since time.Time
}

type waiter struct {
	need
	// granted is told whether it got a place.
	granted chan bool
}

func busy(format string, args ...any) error {
	const text = "the server is busy: %s; nothing was run, so try again shortly"
	return plugin.Busy.Errorf(text, fmt.Sprintf(format, args...))
}

// admit waits for a place, and returns the function that gives it back.
func (q *queue) admit(ctx context.Context, l *lane, n need) (release func(), err error) {
	n.since = cmp.Or(n.since, time.Now())
	w := &waiter{n, make(chan bool, 1)}
	q.change(func() {
		if len(l.waiting) == 0 {
			q.lanes = append(q.lanes, l)
		}
		q.countWaiter(l, w, +1)
		later := slices.IndexFunc(l.waiting, func(other *waiter) bool { return other.since.After(w.since) })
		if later < 0 {
			later = len(l.waiting)
		}
		l.waiting = slices.Insert(l.waiting, later, w)
	})
	release = sync.OnceFunc(func() {
		q.change(func() {
			q.count(-1, n.lasting)
			l.count(-1, n.lasting)
		})
	})
	timeout := time.After(q.maxWait)
	if n.patient {
		timeout = nil
	}
	select {
	case granted := <-w.granted:
		if granted {
			return release, nil
		}
		return nil, busy("its queue is full")
	case <-timeout:
		err = busy("no place for a program came free in %v "+
			"(jobs and interpreters hold one each, and may not take the last quarter)", q.maxWait)
	case <-ctx.Done():
		err = ctx.Err()
	}
	q.change(func() {
		if slices.Contains(l.waiting, w) {
			q.answer(l, w, false)
		}
	})
	if <-w.granted {
		release()
	}
	return nil, err
}

// change applies an edit, then fills the free places and trims the queue.
func (q *queue) change(edit func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit()
	for l, w := q.next(); w != nil; l, w = q.next() {
		q.turns++
		l.lastTurn = q.turns
		q.count(+1, w.lasting)
		l.count(+1, w.lasting)
		q.answer(l, w, true)
	}
	// Whoever has most in the queue makes room, so a flood keeps nobody else out.
	for q.queued > q.maxQueued {
		longest := slices.MaxFunc(q.lanes, func(a, b *lane) int {
			return cmp.Or(a.queued-b.queued, a.running-b.running)
		})
		for _, newest := range slices.Backward(longest.waiting) {
			if !newest.patient {
				q.answer(longest, newest, false)
				break
			}
		}
	}
}

// next picks the lane with the fewest running and, of several, the one served longest ago. In that lane it picks the
// oldest waiter for which there is room, so that a waiting job holds up no foreground call.
func (q *queue) next() (best *lane, first *waiter) {
	for _, l := range q.lanes {
		if best != nil && cmp.Or(l.running-best.running, cmp.Compare(l.lastTurn, best.lastTurn)) >= 0 {
			continue
		}
		fits := func(w *waiter) bool { return q.hasRoom(w.lasting) && l.hasRoom(w.lasting) }
		if i := slices.IndexFunc(l.waiting, fits); i >= 0 {
			best, first = l, l.waiting[i]
		}
	}
	return best, first
}

func (q *queue) countWaiter(l *lane, w *waiter, change int) {
	if !w.patient {
		q.queued += change
		l.queued += change
	}
}

func (q *queue) answer(l *lane, w *waiter, granted bool) {
	w.granted <- granted
	q.countWaiter(l, w, -1)
	l.waiting = slices.DeleteFunc(l.waiting, func(other *waiter) bool { return other == w })
	if len(l.waiting) == 0 {
		q.lanes = slices.DeleteFunc(q.lanes, func(other *lane) bool { return other == l })
	}
}

// A load is a lane's numbers at one moment.
type load struct {
	places
	queued int
}

func (q *queue) load(l *lane) load {
	q.mu.Lock()
	defer q.mu.Unlock()
	return load{l.places, len(l.waiting)}
}
