package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/images/unpacked"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

type ociBackend struct {
	options Options
	host    func() (*host, error)
	chosen  atomic.Pointer[runtime] // the first to have started a sandbox
	sweeper sweeper
	// forkCgroups is where the cgroups of forked sandboxes are made, since no runtime makes those.
	forkCgroups func() cgroup.Group
}

func newBackend(options Options) backend.Backend {
	host := sync.OnceValues(func() (*host, error) { return survey(options.StateDir) })
	return &ociBackend{options: options, host: host, forkCgroups: sync.OnceValue(cgroup.Parent)}
}

func (b *ociBackend) cache(h *host) unpacked.Cache {
	return unpacked.Cache{StateDir: h.stateDir, Progress: b.options.Progress}
}

func (b *ociBackend) Check(ctx context.Context, ref string) (backend.Info, error) {
	h, runtimes, err := b.prepare()
	if err != nil {
		return backend.Info{}, err
	}
	defer b.sweeper.start(h, b.forkCgroups)()
	var info backend.Info
	err = b.tryEach(ctx, runtimes, func(r runtime) (err error) {
		info, err = probe(ctx, h, r)
		return err
	})
	if err != nil {
		return backend.Info{}, err
	}
	ref = cmp.Or(ref, unpacked.Default)
	image, err := b.cache(h).Lookup(ref)
	if errors.Is(err, unpacked.ErrNotCached) {
		return info, fmt.Errorf("%s: %w", ref, backend.ErrNoImage)
	} else if err != nil {
		return info, err
	}
	defer image.Close()
	info.ImageID = image.ID
	return info, nil
}

func (b *ociBackend) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	p, err := b.start(ctx, spec, nil)
	if err != nil {
		return nil, inert.Error(err)
	}
	return p, nil
}

// start starts an ordinary sandbox or, given a layout, a template.
func (b *ociBackend) start(ctx context.Context, spec backend.Spec, template *fork.Layout) (*process, error) {
	if err := cmp.Or(ctx.Err(), validate(spec)); err != nil {
		return nil, err
	}
	h, runtimes, err := b.prepare()
	if err != nil {
		return nil, err
	}
	swept := b.sweeper.start(h, b.forkCgroups)
	var p *process
	ref := cmp.Or(spec.Image, unpacked.Default)
	image, err := b.cache(h).Get(ctx, ref)
	if err != nil {
		swept()
		return nil, err
	}
	err = b.tryEach(ctx, runtimes, func(r runtime) (err error) {
		p, err = launch(ctx, h, r, rootfs{dir: image.Root, env: image.Env}, spec, template)
		return err
	})
	if err != nil {
		image.Close()
		swept()
		return nil, err
	}
	p.Description.ImageID = image.ID
	p.release = func() {
		image.Close()
		swept() // A one-shot call could otherwise exit in the middle of every sweep.
	}
	return p, nil
}

// prepare returns the runtimes to try, in order.
func (b *ociBackend) prepare() (*host, []runtime, error) {
	h, err := b.host()
	if err != nil {
		return nil, nil, err
	}
	if r := b.chosen.Load(); r != nil {
		return h, []runtime{*r}, nil
	}
	runtimes, err := findRuntimes(b.options.Runtime, h.cgroups.hybrid)
	return h, runtimes, err
}

// tryEach calls start with one runtime after another, and keeps to the first that works.
func (b *ociBackend) tryEach(ctx context.Context, runtimes []runtime, start func(runtime) error) error {
	var failures []error
	for _, r := range runtimes {
		err := start(r)
		if err == nil {
			b.chosen.CompareAndSwap(nil, &r)
			return nil
		}
		if _, anotherMayWork := errors.AsType[*runtimeError](err); !anotherMayWork || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func validate(spec backend.Spec) error {
	if uid := os.Geteuid(); uid != 0 && spec.UID != uid {
		return fmt.Errorf("only root can start a sandbox for another user (uid %d)", spec.UID)
	}
	for _, m := range spec.Mounts {
		switch {
		case !filepath.IsAbs(m.Path) || filepath.Clean(m.Path) != m.Path:
			return fmt.Errorf("cannot mount %q: the path must be absolute and clean", m.Path)
		case m.Path == "/" || m.Path == "/dev" || hostpath.Within("/proc", m.Path):
			return fmt.Errorf("cannot mount %s over a container's own; name a narrower folder, "+
				"or use --backend native", m.Path)
		}
	}
	return nil
}
