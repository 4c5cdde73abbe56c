// Package docker runs sandboxes as containers of Docker, Podman or another
// engine with Docker's API. docs/docker.md lists what each engine enforces.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/images"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// Options configures the backend. The zero value works.
type Options struct {
	// Host is the engine's address, as in DOCKER_HOST. Empty means the engine
	// that the Docker CLI would use, or else the first at a well-known socket.
	Host string
	// Runtime names one of the engine's OCI runtimes, such as "runsc".
	Runtime string
	// StateDir holds a few small files that sandboxes are given, so the engine
	// must be able to see it. The default is glovebox in the user's cache folder.
	StateDir string
	// Progress is told of images that Start pulls or builds. It may be nil.
	Progress io.Writer
}

// New returns the backend. It does not look for the engine until it is used.
func New(options Options) backend.Backend {
	return &docker{options: options, connecting: make(lock, 1), fetching: make(lock, 1)}
}

type docker struct {
	options Options

	connecting lock
	link       *link
	fetching   lock
	swept      atomic.Int64 // when, in Unix seconds
}

func (d *docker) Check(ctx context.Context, image string) (backend.Info, error) {
	l, err := d.connect(ctx)
	if err != nil {
		return backend.Info{}, err
	}
	info := describe(l.facts, l.swapless())
	found, err := l.Image(ctx, cmp.Or(image, images.Default()))
	info.ImageID = found.ID
	l.doubt(ctx, err)
	return info, err
}

func (d *docker) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	l, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	spec.Image = cmp.Or(spec.Image, images.Default())
	image, err := d.fetch(ctx, l, spec.Image)
	if err != nil {
		l.doubt(ctx, err)
		return nil, err
	}
	d.sweep(l)
	p, err := start(ctx, l, spec, image, d.options.Runtime)
	if err != nil {
		l.doubt(ctx, err)
		return nil, err
	}
	return p, nil
}

// fetch looks an image up, first pulling or building it if it is missing.
func (d *docker) fetch(ctx context.Context, l *link, ref string) (engine.Image, error) {
	image, err := l.Image(ctx, ref)
	if !errors.Is(err, backend.ErrNoImage) {
		return image, err
	}
	if err := d.fetching.acquire(ctx); err != nil {
		return image, err
	}
	defer d.fetching.release()
	// Whoever held the lock may have fetched it.
	if image, err = l.Image(ctx, ref); !errors.Is(err, backend.ErrNoImage) {
		return image, err
	}
	if ref == images.Default() {
		d.say("Building the image %s. This takes a few minutes, once.\n", ref)
		if err = images.Build(ctx, images.BuildOptions{Host: d.options.Host, Progress: d.options.Progress}); err != nil {
			err = fmt.Errorf("%w\nSee `glovebox image build --help` for another base image or the host's network", err)
		}
	} else {
		d.say("Pulling the image %s.\n", ref)
		err = l.Pull(ctx, ref, d.options.Progress)
	}
	if err != nil {
		return image, err
	}
	return l.Image(ctx, ref)
}

func (d *docker) say(format string, args ...any) {
	if d.options.Progress != nil {
		fmt.Fprintf(d.options.Progress, format, args...)
	}
}

// sweep removes, in the background and at most once a minute, the containers of
// gloveboxes that have died. One that was created and never started would
// otherwise stay for good.
func (d *docker) sweep(l *link) {
	last, now := d.swept.Load(), time.Now().Unix()
	if now-last < 60 || !d.swept.CompareAndSwap(last, now) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		names, _ := l.List(ctx) // the next sweep tries again
		for _, name := range names {
			if ownedname.Orphaned(name) {
				_ = l.Remove(ctx, name)
			}
		}
	}()
}

// A lock is a mutex that a cancelled caller can stop waiting for.
type lock chan struct{}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) release() { <-l }
