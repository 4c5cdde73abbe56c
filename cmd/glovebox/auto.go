package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

// An autoBackend is the backend "auto" or "container". It picks a real backend once, when it is first needed.
type autoBackend struct {
	settings *config.Settings
	// lock is a channel, so that a cancelled call need not wait for it.
	lock   chan struct{}
	chosen choice
}

// A choice is a backend, with a line for the user if it is a second best.
type choice struct {
	backend.Backend
	isNative bool
	hint     string
}

func (c *autoBackend) Check(ctx context.Context, image string) (backend.Info, error) {
	b, err := c.choice(ctx)
	if err != nil {
		return backend.Info{}, err
	}
	return b.Check(ctx, image)
}

func (c *autoBackend) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	b, err := c.choice(ctx)
	if err != nil {
		return nil, err
	}
	return b.Start(ctx, spec)
}

func (c *autoBackend) Template(ctx context.Context, spec backend.Spec) (backend.Template, error) {
	b, err := c.choice(ctx)
	if err != nil {
		return nil, err
	}
	return templateOf(ctx, b.Backend, spec)
}

func (c *autoBackend) choice(ctx context.Context) (choice, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return choice{}, ctx.Err()
	}
	if c.chosen.Backend == nil {
		chosen, err := choose(ctx, c.settings)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return choice{}, err
		}
		c.chosen = chosen
		if chosen.hint != "" && !c.settings.NoHints {
			note(chosen.hint)
		}
	}
	return c.chosen, nil
}

// choose prefers a container that works; then native, if that is allowed and
// can confine; then a container whose image can be fetched.
func choose(ctx context.Context, s *config.Settings) (choice, error) {
	if mayUseHost(s) && s.Python != "" {
		return choice{newBackend("native", s), true, ""}, nil // the interpreter is the host's
	}
	names := []string{"docker", "oci"}
	if strings.HasPrefix(s.Image, "docker-archive:") {
		names = names[1:]
	}
	hasNative := mayUseHost(s) && runtime.GOOS == "linux"
	var lacksImage backend.Backend
	var failures []error
	hint := "no container engine is ready, so the native backend is used; " +
		"glovebox doctor says more, and --backend native drops this line"
	for _, name := range names {
		b := newBackend(name, s)
		info, err := b.Check(ctx, s.Image)
		// An engine can answer and still be unable to run a program in this workspace.
		if err == nil && hasNative {
			if err = ensureTrial(ctx, s, b, info); err != nil {
				hint = name + " cannot run programs in this workspace, so the native backend is used; " +
					"glovebox doctor says why, and --backend native drops this line"
			}
		}
		switch {
		case err == nil:
			return choice{Backend: b}, nil
		case !errors.Is(err, backend.ErrNoImage):
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		case lacksImage == nil:
			lacksImage = b
			if name == "docker" {
				hint = "the image is not built yet, so the native backend is used; " +
					"for containers, run glovebox image build"
			}
		}
	}
	switch {
	case hasNative:
		return choice{newBackend("native", s), true, hint}, nil
	case lacksImage != nil:
		return choice{Backend: lacksImage}, nil
	}
	return choice{}, fmt.Errorf("no container backend works here:\n%w", errors.Join(failures...))
}
