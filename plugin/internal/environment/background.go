package environment

import (
	"context"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

const (
	// maxAbandoned bounds the installations that go on with no call waiting for them.
	maxAbandoned = 2
	maxUnaudited = 100
)

// A background lets each installation outlive the call that began it. A client that gives up on a slow one usually asks
// again, and would otherwise never get further than the first time. Its new call waits at the cache's lock.
type background struct {
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	abandoned  chan struct{}

	mu sync.Mutex
	// unaudited has the gate's decisions on what was fetched after its call had gone.
	unaudited []gate.Decision
}

func newBackground() *background {
	b := &background{abandoned: make(chan struct{}, maxAbandoned)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// run waits for work until ctx ends. From then on, listeners hear nothing of it.
func (b *background) run(ctx context.Context, listeners Listeners, work func(context.Context, Listeners) error) error {
	detached, stop := context.WithCancel(b.ctx)
	gone := false
	relay := Listeners{
		Progress: func(message string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if !gone {
				listeners.Progress(message)
			}
		},
		Observe: func(decision gate.Decision) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if !gone {
				listeners.Observe(decision)
			} else if len(b.unaudited) < maxUnaudited && !slices.Contains(b.unaudited, decision) {
				b.unaudited = append(b.unaudited, decision)
			}
		},
	}
	done := make(chan error, 1)
	b.goroutines.Go(func() {
		defer stop()
		done <- work(detached, relay)
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	gone = true
	select {
	case b.abandoned <- struct{}{}:
		context.AfterFunc(detached, func() { <-b.abandoned })
	default:
		stop()
	}
	return ctx.Err()
}

// audit passes on the decisions that no call has heard of.
func (b *background) audit(listeners Listeners) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, decision := range b.unaudited {
		listeners.Observe(decision)
	}
	b.unaudited = nil
}

// close stops every installation, and waits until their sandboxes are gone.
func (b *background) close() {
	b.cancel()
	b.goroutines.Wait()
}
