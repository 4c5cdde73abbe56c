package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

const (
	// engineTimeout bounds a wait for the engine that no caller's context does.
	engineTimeout = 30 * time.Second
	// exitGrace is how long a sandbox has to end by itself before it is killed.
	exitGrace = 250 * time.Millisecond
)

// A process is the first process of a container.
type process struct {
	lifecycle.Sandbox
	stream *containers.Stream

	engine         *connection
	name           string
	created        time.Time
	started        bool
	init           *os.Process // nil if it is not known
	hasMemoryLimit bool
}

func start(
	ctx context.Context, c *connection, spec backend.Spec, image engine.Image, options Options,
) (*process, error) {
	host, err := inspectHost(c, spec)
	if err != nil {
		return nil, err
	}
	settings, err := newSettings(spec, image, host)
	if err != nil {
		return nil, err
	}
	settings.Name, settings.Runtime = ownedname.New(), options.Runtime
	p := &process{engine: c, name: settings.Name, created: time.Now(), hasMemoryLimit: settings.Memory > 0}
	if err := p.launch(ctx, settings); err != nil {
		_ = p.Close() // if the engine is gone, a later sweep does it
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, explainStart(err, c)
	}
	if options.QuickClose {
		p.init = c.Init(ctx, p.name)
	}
	return p, nil
}

func (p *process) launch(ctx context.Context, settings containers.Settings) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The engine finishes a request that its client has abandoned, and could do
	// so after our removal. So a request in flight gets time to end.
	request, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(engineTimeout/3, cancel) })()

	p.OnClose(p.remove) // even a request that fails may have made the container
	warnings, err := p.engine.Create(request, settings)
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	p.Description = describe(withoutDroppedLimits(p.engine.facts, warnings), p.engine.swapless())
	p.Description.ImageID = settings.Image
	if p.stream, err = p.engine.Attach(request, p.name, &p.Stderr); err != nil {
		return err
	}
	p.OnClose(func() error {
		_ = p.stream.Close() // the removal, which comes next, is what must succeed
		return nil
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = errors.Join(p.engine.Start(request, p.name), ctx.Err())
	p.started = err == nil
	return err
}

// explainStart gives the cause and the fix for the failures that users meet.
func explainStart(err error, c *connection) error {
	said := strings.ToLower(err.Error())
	says := func(words string) bool { return strings.Contains(said, words) }
	err = inert.Error(err)
	switch {
	case says("is outside of rootfs"):
		return fmt.Errorf("the engine could not mount a file inside a mounted folder (%w); "+
			"in Docker Desktop's settings, change file sharing from VirtioFS to gRPC FUSE", err)
	case says("bind source path does not exist"), says("statfs "), says("mounts denied"), says("not shared"):
		return fmt.Errorf("the engine at %s cannot see this machine's files (%w); use a local engine, or share the "+
			"workspace and %s with it at the same paths, as also when glovebox itself runs in a container",
			c.Host(), err, c.dir)
	case delivery.Advice(said) != "":
		return fmt.Errorf("%s (%w)", delivery.Advice(said), err)
	}
	return fmt.Errorf("the engine at %s could not start a sandbox: %w", c.Host(), err)
}

func (p *process) Read(b []byte) (int, error) { return p.stream.Read(b) }

func (p *process) Write(b []byte) (int, error) { return p.stream.Write(b) }

func (p *process) Cause() error {
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout/2)
	defer cancel()
	exit, err := p.engine.Exit(ctx, p.name, p.created)
	if err != nil {
		return p.Explain(lifecycle.Ending{Status: "the engine did not say why: " + err.Error()})
	}
	return p.Explain(lifecycle.Ending{
		Status:     fmt.Sprint("exit status ", exit.Code),
		MemoryKill: exit.OutOfMemory && p.hasMemoryLimit,
		Killed:     p.engine.facts.GVisor,
	})
}

// remove returns when the container, whose stdin is closed, has stopped.
func (p *process) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), engineTimeout)
	defer cancel()
	if p.init != nil {
		defer p.init.Release() //nolint:errcheck // It only closes a descriptor.
	}
	if p.started && p.engine.Ends(ctx, p.name, p.init, exitGrace) {
		return nil
	}
	if err := p.engine.Remove(ctx, p.name); err != nil {
		return fmt.Errorf("cannot remove the container %s: %w", p.name, inert.Error(err))
	}
	return nil
}
