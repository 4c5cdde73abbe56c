// Package docker runs sandboxes as containers of Docker, Podman or another
// engine with Docker's API. docs/containers.md lists how the engines differ.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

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
	// QuickClose lets Close return once a sandbox's processes are dead. A local Docker takes 40 ms more to notice that,
	// which a caller that bounds the engine's containers has to wait for.
	QuickClose bool
}

// New returns the backend. It does not look for the engine until it is used.
func New(options Options) backend.Backend {
	return &docker{options: options, connecting: semaphore.NewWeighted(1), fetching: semaphore.NewWeighted(1)}
}

type docker struct {
	options Options

	// The semaphores are mutexes that a cancelled caller can stop waiting for.
	connecting *semaphore.Weighted
	current    *connection
	fetching   *semaphore.Weighted
	swept      atomic.Int64 // when, in Unix seconds
}

func (d *docker) Check(ctx context.Context, image string) (backend.Info, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return backend.Info{}, err
	}
	info := describe(c.facts, c.swapless())
	found, err := c.image(ctx, cmp.Or(image, images.Default()))
	info.ImageID = found.ID
	c.expireAfter(ctx, err)
	return info, err
}

func (d *docker) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	spec.Image = cmp.Or(spec.Image, images.Default())
	image, err := d.fetch(ctx, c, spec.Image)
	if err != nil {
		c.expireAfter(ctx, err)
		return nil, err
	}
	d.sweep(c)
	p, err := start(ctx, c, spec, image, d.options)
	if err != nil {
		c.expireAfter(ctx, err)
		return nil, err
	}
	return p, nil
}

// fetch looks an image up, first pulling or building it if it is missing.
func (d *docker) fetch(ctx context.Context, c *connection, ref string) (engine.Image, error) {
	image, err := c.image(ctx, ref)
	if !errors.Is(err, backend.ErrNoImage) {
		return image, err
	}
	if err := d.fetching.Acquire(ctx, 1); err != nil {
		return image, err
	}
	defer d.fetching.Release(1)
	// Whoever held the lock may have fetched it.
	if image, err = c.image(ctx, ref); !errors.Is(err, backend.ErrNoImage) {
		return image, err
	}
	if ref == images.Default() {
		d.say("Building the image %s. This takes a few minutes, once.\n", ref)
		err = images.Build(ctx, images.BuildOptions{Host: d.options.Host, Progress: d.options.Progress})
		if err != nil {
			err = fmt.Errorf("%w; `glovebox image build --help` shows how to use mirrors or the host's network", err)
		}
	} else {
		d.say("Pulling the image %s.\n", ref)
		err = images.Pull(ctx, ref, images.PullOptions{Host: d.options.Host, Progress: d.options.Progress})
	}
	if err != nil {
		return image, err
	}
	return c.image(ctx, ref)
}

func (d *docker) say(format string, args ...any) {
	if d.options.Progress != nil {
		fmt.Fprintf(d.options.Progress, format, args...)
	}
}

// sweep removes, in the background and at most once a minute, the containers of
// gloveboxes that have died. One that was created and never started would
// otherwise stay for good.
func (d *docker) sweep(c *connection) {
	last, now := d.swept.Load(), time.Now().Unix()
	if now-last < 60 || !d.swept.CompareAndSwap(last, now) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		names, _ := c.List(ctx) // the next sweep tries again
		for _, name := range names {
			if ownedname.Orphaned(name) {
				_ = c.Remove(ctx, name)
			}
		}
	}()
}
