package backend

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// refillDelay keeps the start of a new spare from competing with a short call.
const refillDelay = 40 * time.Millisecond

// PoolOptions sizes a Pool.
type PoolOptions struct {
	// Size is the number of spares kept for each Spec in recent use.
	Size int
	// Max caps the spares of all Specs together. The default is 4 times Size.
	Max int
	// Idle is how long a spare waits before it is dropped. The default is 15 minutes.
	Idle time.Duration
	// Fork makes sandboxes by forking a [Template], where the backend is a [Forker] and that works.
	Fork bool
}

// A Pool is a Backend that starts sandboxes before they are asked for. Each is
// still handed out once.
//
// A Process that waited in the pool is a [Spare].
type Pool struct {
	inner   Backend
	opts    PoolOptions
	ctx     context.Context
	cancel  context.CancelFunc
	pending sync.WaitGroup

	mu        sync.Mutex
	spares    []*spare    // oldest first
	templates []*template // least recently used first
	closeErr  error       // the first failure to close a spare or a template
}

var _ Pooled = (*Pool)(nil)

// NewPool returns a Pool over b. It must be closed.
func NewPool(b Backend, opts PoolOptions) *Pool {
	opts.Max = cmp.Or(opts.Max, 4*opts.Size)
	opts.Idle = cmp.Or(opts.Idle, 15*time.Minute)
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{inner: b, opts: opts, ctx: ctx, cancel: cancel}
}

// Unpooled returns the backend that the Pool wraps, for a sandbox that should have no spares.
func (p *Pool) Unpooled() Backend { return p.inner }

// Check is the wrapped backend's.
func (p *Pool) Check(ctx context.Context, image string) (Info, error) {
	return p.inner.Check(ctx, image)
}

// Start hands out the oldest spare for spec, or else starts a sandbox. Spares
// for spec are then made up in the background.
func (p *Pool) Start(ctx context.Context, spec Spec) (Process, error) {
	if p.ctx.Err() != nil {
		return nil, errors.New("the pool is closed")
	}
	process, err := p.obtain(ctx, spec)
	if err == nil {
		time.AfterFunc(refillDelay, func() { p.Warm(spec) })
	}
	return process, err
}

func (p *Pool) obtain(ctx context.Context, spec Spec) (Process, error) {
	for s := p.take(spec); s != nil; s = p.take(spec) {
		select {
		case <-s.ready:
		default:
			// Calls are outrunning the pool, so there is no reply to make way for.
			p.Warm(spec)
			select {
			case <-s.ready:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			p.putBack(s)
			return nil, ctx.Err()
		}
		if s.Process != nil && s.mounts.current() {
			s.mounts.release()
			return s, nil
		}
		if p.discard(s); s.Process == nil {
			break // A start of the caller's own will say what is wrong.
		}
	}
	return p.start(ctx, spec, false)
}

// Warm starts as many spares for spec as are lacking, and returns at once.
func (p *Pool) Warm(spec Spec) {
	spec = spec.clone()
	p.mu.Lock()
	defer p.mu.Unlock()
	have := 0
	for _, s := range p.spares {
		if s.spec.equal(spec) {
			have++
		}
	}
	for ; have < min(p.opts.Size, p.opts.Max) && p.ctx.Err() == nil; have++ {
		if len(p.spares) >= p.opts.Max {
			other := slices.IndexFunc(p.spares, func(s *spare) bool { return !s.spec.equal(spec) })
			p.discardLocked(p.spares[other])
		}
		s := &spare{spec: spec, started: time.Now(), ready: make(chan struct{})}
		s.expiry = time.AfterFunc(p.opts.Idle, func() { p.drop(s) })
		p.spares = append(p.spares, s)
		p.pending.Go(func() {
			s.mounts = pinMounts(spec)
			process, err := p.start(p.ctx, spec, true)
			if err == nil {
				s.Process = process
			}
			close(s.ready)
			if err != nil {
				p.drop(s)
			}
		})
	}
}

// Spares returns how many sandboxes are waiting or starting.
func (p *Pool) Spares() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.spares)
}

// Close ends every spare, and reports the first that the Pool ever failed to end.
// Sandboxes that were handed out are their holders' to close.
func (p *Pool) Close() error {
	p.mu.Lock()
	for len(p.spares) > 0 {
		p.discardLocked(p.spares[0])
	}
	for len(p.templates) > 0 {
		p.retireLocked(p.templates[0])
	}
	p.cancel()
	p.mu.Unlock()
	p.pending.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closeErr
}

func (p *Pool) take(spec Spec) *spare {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.spares, func(s *spare) bool { return s.spec.equal(spec) })
	if i < 0 {
		return nil
	}
	s := p.spares[i]
	p.spares = slices.Delete(p.spares, i, i+1)
	s.expiry.Stop()
	return s
}

// putBack keeps a spare whose caller has given up for the next. Callers that each left one to be discarded could have
// any number starting at once.
func (p *Pool) putBack(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		p.discardLocked(s)
		return
	}
	p.spares = slices.Insert(p.spares, 0, s)
	s.expiry.Reset(p.opts.Idle)
}

// drop discards a spare unless it has been taken.
func (p *Pool) drop(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.spares, s) {
		p.discardLocked(s)
	}
}

func (p *Pool) discard(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discardLocked(s)
}

func (p *Pool) discardLocked(s *spare) {
	p.spares = slices.DeleteFunc(p.spares, func(other *spare) bool { return other == s })
	s.expiry.Stop()
	p.endInBackground(s.end)
}

// endInBackground runs closeIt, and keeps its error for Close. The caller holds p.mu.
func (p *Pool) endInBackground(closeIt func() error) {
	end := func() {
		err := closeIt()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.closeErr = cmp.Or(p.closeErr, err)
	}
	if p.ctx.Err() != nil {
		go end() // Close may be waiting already, and a WaitGroup then takes no more.
		return
	}
	p.pending.Go(end)
}
