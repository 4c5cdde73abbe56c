package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

const (
	// patience bounds a wait for the engine that no caller's context does.
	patience = 30 * time.Second
	// grace is how long a sandbox has to end by itself before it is killed.
	grace = 250 * time.Millisecond
)

type process struct {
	*engine.Stream
	link    *link
	name    string
	created time.Time
	started bool
	limited bool // in memory
	info    backend.Info
	stderr  tail.Buffer

	closing  sync.Once
	closeErr error
}

func start(ctx context.Context, l *link, spec backend.Spec, image engine.Image, runtime string) (*process, error) {
	at, err := survey(l, spec, image)
	if err != nil {
		return nil, err
	}
	s, err := settings(spec, at)
	if err != nil {
		return nil, err
	}
	s.Name, s.Runtime = ownedname.New(), runtime
	p := &process{link: l, name: s.Name, created: time.Now(), limited: s.Memory > 0}
	if err := p.launch(ctx, s); err != nil {
		_ = p.Close() // if the engine is gone, a later sweep does it
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, explain(err, spec, l)
	}
	return p, nil
}

// survey does the I/O that settings needs.
func survey(l *link, spec backend.Spec, image engine.Image) (site, error) {
	at := site{facts: l.facts, image: image, files: map[string]bool{}, guestPath: hostpath.InGuest}
	if l.facts.Rootless {
		if owner, ok := l.Owner(); ok && owner != spec.UID {
			return at, fmt.Errorf("the rootless engine at %s can run programs only as its owner, uid %d, and this one must run as uid %d; "+
				"run glovebox as that owner, or use another engine", l.Host(), owner, spec.UID)
		}
	}
	for _, m := range spec.Mounts {
		info, err := os.Stat(m.Path)
		if err != nil {
			return at, fmt.Errorf("cannot mount a path in the sandbox: %w", err)
		}
		at.files[m.Path] = !info.IsDir()
	}
	uid, gid := ids(spec, l.facts)
	var err error
	at.etc, err = interior.WriteEtc(l.dir, uid, gid)
	return at, err
}

func (p *process) launch(ctx context.Context, s engine.Settings) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The engine finishes a request that its client has abandoned, and could do
	// so after our removal. So a request in flight gets time to end.
	step, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(patience/3, cancel) })()

	warnings, err := p.link.Create(step, s)
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	p.info = describe(heed(p.link.facts, warnings), p.link.swapless())
	p.info.ImageID = s.Image
	if p.Stream, err = p.link.Attach(step, p.name, &p.stderr); err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	err = errors.Join(p.link.Start(step, p.name), ctx.Err())
	p.started = err == nil
	return err
}

// explain gives the cause and the fix for the failures that users meet.
func explain(err error, spec backend.Spec, l *link) error {
	says := func(words string) bool { return strings.Contains(strings.ToLower(err.Error()), words) }
	switch {
	case says("executable") && says(strings.ToLower(spec.Argv[0])) && (says("not found") || says("no such file")):
		return fmt.Errorf("the image %s has no %s; choose one that has it with --image, or leave --image out to use glovebox's own", spec.Image, spec.Argv[0])
	case says("is outside of rootfs"):
		return fmt.Errorf("the engine could not mount a file inside a mounted folder (%w); "+
			"in Docker Desktop's settings, change file sharing from VirtioFS to gRPC FUSE", err)
	case says("bind source path does not exist"), says("statfs "), says("mounts denied"), says("not shared"):
		return fmt.Errorf("the engine at %s cannot see this machine's files (%w); use a local engine, or share the workspace and %s "+
			"with it at the same paths, as also when glovebox itself runs in a container", l.Host(), err, l.dir)
	}
	return fmt.Errorf("the engine at %s could not start a sandbox: %w", l.Host(), err)
}

func (p *process) Info() backend.Info { return p.info }

func (p *process) Cause() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience/2)
	defer cancel()
	exit, err := p.link.Exit(ctx, p.name, p.created)
	text := p.stderr.String()
	switch {
	case err != nil:
		err = fmt.Errorf("lost the sandbox, and the engine did not say why (%w)", err)
	// The kill may have been an earlier one of another process, so a first
	// process that explained itself is believed. gVisor complains as it dies.
	case exit.OutOfMemory && p.limited && (text == "" || p.link.facts.GVisor):
		return backend.ErrOutOfMemory
	default:
		err = fmt.Errorf("the sandbox ended with status %d", exit.Code)
	}
	if text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}

func (p *process) Close() error {
	p.closing.Do(func() {
		if p.Stream != nil {
			_ = p.Stream.Close()
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if p.started && p.link.Ends(ctx, p.name, grace) {
			return
		}
		if err := p.link.Remove(ctx, p.name); err != nil {
			p.closeErr = fmt.Errorf("cannot remove the container %s: %w", p.name, err)
		}
	})
	return p.closeErr
}
