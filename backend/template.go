package backend

import (
	"context"
	"slices"
	"time"
)

const (
	// A template is renewed after this many forks or this long. Its forks share a hash seed and
	// an address layout, and do not see what has been installed or mounted on the host since it started.
	templateForks = 1000
	templateAge   = 5 * time.Minute
	// templateLead is how many forks before that its successor is started, so that no call waits for one.
	templateLead = 250
	// templateRetry is how soon a template that could not start is tried again. Its fault may have passed.
	templateRetry = 20 * time.Second
	// maxTemplates bounds a Pool's templates. The one that was used longest ago makes way.
	maxTemplates = 4
)

// A template is a Pool's Template for one Spec.
type template struct {
	Template // nil if it could not be started
	mounts   pins
	ready    chan struct{} // closed once the two above are set

	spec   Spec
	forks  int
	expiry *time.Timer
}

// start makes a sandbox: a fork if it can, and otherwise an ordinary one. Only a sandbox that is
// made ahead brings a template into being, so a Spec's first call does not wait for one.
func (p *Pool) start(ctx context.Context, spec Spec, ahead bool) (Process, error) {
	if t := p.templateFor(spec, ahead); t != nil {
		select {
		case <-t.ready:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if t.Template != nil {
			if t.mounts.current() {
				if process, err := t.Fork(ctx); err == nil || ctx.Err() != nil {
					return process, err
				}
			}
			p.retire(t) // It is out of date or dead, and the next spare starts another.
		}
	}
	spec.Spare = ahead
	return p.inner.Start(ctx, spec)
}

// templateFor returns the template to fork next, which may still be starting, or nil.
func (p *Pool) templateFor(spec Spec, create bool) *template {
	forker, canFork := p.inner.(Forker)
	if !canFork || !p.opts.Fork || !spec.Forkable {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var oldest *template
	for _, t := range slices.Clone(p.templates) {
		switch {
		case !t.spec.equal(spec):
		case t.forks == templateForks:
			p.retireLocked(t)
		case oldest == nil || t.forks > oldest.forks:
			oldest = t
		}
	}
	if p.ctx.Err() != nil || oldest == nil && !create {
		return nil
	} else if oldest == nil {
		oldest = p.addTemplateLocked(forker, spec)
	}
	p.templates = append(slices.DeleteFunc(p.templates, func(t *template) bool { return t == oldest }), oldest)
	if oldest.forks++; oldest.forks == templateForks-templateLead {
		p.addTemplateLocked(forker, spec)
	}
	return oldest
}

// addTemplateLocked starts one in the background.
func (p *Pool) addTemplateLocked(forker Forker, spec Spec) *template {
	if len(p.templates) == maxTemplates {
		p.retireLocked(p.templates[0])
	}
	spec = spec.clone()
	t := &template{spec: spec, ready: make(chan struct{})}
	t.expiry = time.AfterFunc(templateAge, func() { p.retire(t) })
	p.templates = append(p.templates, t)
	p.pending.Go(func() {
		defer close(t.ready)
		t.mounts = pinMounts(spec)
		if started, err := forker.Template(p.ctx, spec); err == nil {
			t.Template = started
		} else {
			t.expiry.Reset(templateRetry)
		}
	})
	return t
}

// retire closes a template, unless that has been done.
func (p *Pool) retire(t *template) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.templates, t) {
		p.retireLocked(t)
	}
}

func (p *Pool) retireLocked(t *template) {
	p.templates = slices.DeleteFunc(p.templates, func(other *template) bool { return other == t })
	t.expiry.Stop()
	p.endInBackground(func() error {
		<-t.ready
		t.mounts.release()
		if t.Template == nil {
			return nil
		}
		return t.Close()
	})
}
