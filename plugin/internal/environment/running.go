package environment

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

// maxAbandoned bounds the installations that go on with no call waiting for them.
const maxAbandoned = 2

// installations lets each installation outlive the call that began it. A client that gives up on a slow one usually
// asks again, and would otherwise never get further than the first time.
type installations struct {
	goroutines sync.WaitGroup

	mu      sync.Mutex
	running map[string]*running
}

// A running installation tells the calls that are waiting for it how it goes.
type running struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	// These are guarded by the mutex of installations.
	waiters   []*Listeners
	decisions []gate.Decision
}

// await waits for the installation that has this key, which is started with work unless it is running. joining is
// called if it is.
func (all *installations) await(
	ctx context.Context, key string, tell Listeners, joining func(), work func(context.Context, Listeners) error,
) error {
	all.mu.Lock()
	job, joined := all.running[key]
	if !joined {
		job = all.start(key, work)
	}
	job.waiters = append(job.waiters, &tell)
	for _, decision := range job.decisions {
		tell.Observe(decision)
	}
	all.mu.Unlock()
	defer all.leave(key, job, &tell)

	if joined {
		joining()
	}
	select {
	case <-job.done:
		return job.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// start is called with the mutex held.
func (all *installations) start(key string, work func(context.Context, Listeners) error) *running {
	ctx, cancel := context.WithCancel(context.Background())
	job := &running{cancel: cancel, done: make(chan struct{})}
	if all.running == nil {
		all.running = map[string]*running{}
	}
	all.running[key] = job
	all.goroutines.Go(func() {
		defer close(job.done)
		if job.err = work(ctx, all.broadcast(job)); job.err != nil && ctx.Err() != nil {
			job.err = errors.New("the installation was stopped")
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		all.stop(key, job)
	})
	return job
}

// broadcast returns Listeners that pass everything on to the calls that are waiting at that moment.
func (all *installations) broadcast(job *running) Listeners {
	return Listeners{
		Progress: func(message string) {
			all.mu.Lock()
			defer all.mu.Unlock()
			for _, waiter := range job.waiters {
				waiter.Progress(message)
			}
		},
		Observe: func(decision gate.Decision) {
			all.mu.Lock()
			defer all.mu.Unlock()
			const maxKept = 100
			if len(job.decisions) < maxKept && !slices.Contains(job.decisions, decision) {
				job.decisions = append(job.decisions, decision)
			}
			for _, waiter := range job.waiters {
				waiter.Observe(decision)
			}
		},
	}
}

// leave takes a call off an installation's list, and stops the installation if too many are left unattended.
func (all *installations) leave(key string, job *running, waiter *Listeners) {
	all.mu.Lock()
	defer all.mu.Unlock()
	job.waiters = slices.DeleteFunc(job.waiters, func(other *Listeners) bool { return other == waiter })
	abandoned := 0
	for _, each := range all.running {
		if len(each.waiters) == 0 {
			abandoned++
		}
	}
	if abandoned > maxAbandoned && len(job.waiters) == 0 {
		all.stop(key, job)
	}
}

// stop is called with the mutex held.
func (all *installations) stop(key string, job *running) {
	job.cancel()
	if all.running[key] == job {
		delete(all.running, key)
	}
}

// close stops every installation, and waits until their sandboxes are gone.
func (all *installations) close() {
	all.mu.Lock()
	for key, job := range all.running {
		all.stop(key, job)
	}
	all.mu.Unlock()
	all.goroutines.Wait()
}
