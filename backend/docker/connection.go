package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// factsLifetime is how long an engine's description of itself is believed. A restart,
// which may change it, can pass unnoticed.
const factsLifetime = time.Minute

// A connection is the engine and what is known of it.
type connection struct {
	containers.Client
	facts containers.Facts
	dir   string // see stateDir
	made  time.Time
	stale atomic.Bool
}

// connect returns the connection. Once an engine has been found, no other is tried.
func (d *docker) connect(ctx context.Context) (*connection, error) {
	if err := d.connecting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.connecting.Release(1)
	var client *engine.Client
	var err error
	switch old := d.current; {
	case old == nil:
		client, err = engine.Connect(ctx, d.options.Host)
	case old.stale.Load() || time.Since(old.made) > factsLifetime:
		client, err = old.Reconnect(ctx)
	default:
		return old, nil
	}
	if err != nil {
		return nil, err
	}
	c := &connection{Client: containers.Client{Client: client}, made: time.Now()}
	if err := c.learnFacts(ctx, d.options); err != nil {
		c.Close()
		return nil, err
	}
	d.current = c
	return c, nil
}

func (c *connection) learnFacts(ctx context.Context, options Options) (err error) {
	if c.dir, err = stateDir(options.StateDir); err != nil {
		return fmt.Errorf("cannot write to the state folder: %w", err)
	}
	if c.facts, err = c.Facts(ctx, options.Runtime, c.dir); err == nil {
		err = usable(c.facts)
	}
	if err != nil {
		c.Forget(c.dir)
		return fmt.Errorf("cannot use the container engine at %s: %w", c.Host(), inert.Error(err))
	}
	return nil
}

// expireAfter makes the next call ask the engine about itself again, if err may be the engine's fault.
func (c *connection) expireAfter(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, backend.ErrNoImage) {
		c.Forget(c.dir)
		c.stale.Store(true)
	}
}

// image looks an image up. If the engine lacks it, the error wraps backend.ErrNoImage.
func (c *connection) image(ctx context.Context, ref string) (engine.Image, error) {
	image, err := c.Image(ctx, ref)
	if errors.Is(err, engine.ErrNoImage) {
		err = fmt.Errorf("%s: %w", ref, backend.ErrNoImage)
	}
	return image, err
}

// stateDir returns our folder under root. Every sandbox binds files from it,
// and its name is random, so an engine that sees other files than ours refuses
// the sandbox even if its machine has a folder at the workspace's path.
func stateDir(root string) (string, error) {
	if root == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		root = filepath.Join(cache, "glovebox")
	}
	root, err := filepath.Abs(filepath.Join(root, "docker"))
	if err != nil {
		return "", err
	}
	const prefix = "host-"
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			return filepath.Join(root, entry.Name()), nil
		}
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(root, prefix)
}
