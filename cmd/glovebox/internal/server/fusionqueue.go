package server

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// SandboxFusion's clients wait only so long, ask again only after a 504, and score any other failure as the program's.
// This file fits the queue to that.

const (
	// clientSlack is what verl waits beyond a call's two timeouts, less what a sandbox needs to start and end.
	clientSlack = 7 * time.Second
	// sleepersPerPlace bounds the programs that are alive and hold no place.
	sleepersPerPlace = 16
	// firstAttemptTTL is how long a call that was turned away keeps its turn.
	firstAttemptTTL = 30 * time.Second
)

// firstAttempts remembers when each call that could not start had first come, by a digest of its tenant and body.
// Without that, a busy server would send the same calls to the back of the queue until their clients gave up.
type firstAttempts struct{ since sync.Map }

func (t *firstAttempts) timeOf(key [sha256.Size]byte) time.Time {
	if since, found := t.since.Load(key); found {
		return *since.(*time.Time)
	}
	return time.Now()
}

func (t *firstAttempts) note(key [sha256.Size]byte, since time.Time) {
	t.since.Store(key, &since)
	time.AfterFunc(firstAttemptTTL, func() { t.since.CompareAndDelete(key, &since) })
}

// fusionCaller returns a caller whose programs start within wait or not at all, and the function by which one gives up
// its place while it sleeps. The call has one program at a time.
func (s *Server) fusionCaller(x *exchange, body []byte, wait time.Duration) (from plugin.Caller, asleep func(bool)) {
	c, l := x.caller, &x.caller.tenant.lane
	key := sha256.Sum256(append([]byte(c.tenant.name+"\x00"), body...))
	c.since = s.firstAttempts.timeOf(key)
	deadline, isAsleep := time.Now().Add(wait), false
	asleep = func(now bool) {
		s.queue.change(func() {
			if now == isAsleep || now && l.asleep >= sleepersPerPlace*l.limit {
				return
			}
			// One that wakes counts again at once, even past the limit, so that no other starts in its place.
			change := 1
			if isAsleep = now; now {
				change = -1
			}
			l.asleep -= change
			l.count(change, false)
			s.queue.count(change, false)
		})
	}
	from = s.onBehalfOf(c, plugin.Caller{})
	admit := from.Admit
	from.Admit = func(ctx context.Context, asked plugin.Admission) (func(), error) {
		waiting, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		release, err := admit(waiting, asked)
		if err != nil && ctx.Err() == nil {
			s.firstAttempts.note(key, c.since)
			return nil, busy("no place for a program came free while its client would wait")
		}
		return func() {
			asleep(false)
			release()
		}, err
	}
	return from, asleep
}
