package fork

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// forkTimeout bounds the wait for a fork. The first also waits for the template's imports.
const forkTimeout = 2 * time.Minute

// A Started is a template's sandbox, and what its backend has to say of forks.
type Started struct {
	Process backend.Process
	Inside  stage.Interior
	// Info describes an ordinary sandbox of the Spec. Each fork gets all that it declares, or fails.
	Info backend.Info
}

type template struct {
	Started
	limits  backend.Limits
	parent  cgroup.Group
	control *os.File

	mu sync.Mutex
	// users counts the forks, and the Template's holder until Close. Forks would die with the template.
	users  int
	closed bool
}

// NewTemplate has start start a template, and proves it with one fork. The forks' cgroups are made below parent.
func NewTemplate(ctx context.Context, spec backend.Spec, parent cgroup.Group,
	start func(*Layout) (Started, error),
) (backend.Template, error) {
	t, err := newTemplate(ctx, spec, parent, start)
	if err != nil {
		return nil, inert.Error(err)
	}
	return t, nil
}

func newTemplate(ctx context.Context, spec backend.Spec, parent cgroup.Group,
	start func(*Layout) (Started, error),
) (*template, error) {
	layout, err := layOut(spec)
	if err != nil {
		return nil, err
	}
	t := &template{limits: spec.Limits, parent: parent, users: 1}
	if t.limits.Pids > 0 {
		t.limits.Pids -= protocol.Threads - 1 // A fork has a reaper, and its guest is outside.
	}
	if t.control, layout.Stdin, err = rights.Pair(unix.SOCK_SEQPACKET); err != nil {
		return nil, err
	}
	t.Started, err = start(layout)
	_ = layout.Stdin.Close()
	if err != nil {
		return nil, errors.Join(err, t.control.Close())
	}
	if t.Inside.Processes > 0 {
		t.Inside.Processes = t.limits.Pids
	}
	t.Inside.Mounts, t.Inside.Cgroups = layout.outermost, cgroupMounts(parent, spec.Limits)
	if err := t.prove(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// prove sends a new template its Interior, and tries it.
func (t *template) prove(ctx context.Context) error {
	message, err := t.Inside.Encode()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = t.control.Close() })()
	_ = t.control.SetWriteDeadline(time.Now().Add(forkTimeout))
	if _, err := t.control.Write(message); errors.Is(err, unix.EMSGSIZE) {
		return errors.New("there are too many mounts for a template")
	}
	first, err := t.Fork(ctx)
	switch {
	case err == nil:
		return errors.Join(first.Close(), ctx.Err())
	case errors.Is(err, errSilent) && ctx.Err() == nil:
		return t.Process.Cause()
	}
	return err
}

func (t *template) Fork(ctx context.Context) (backend.Process, error) {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return nil, errors.New("the template is closed")
	}
	t.users++
	t.mu.Unlock()
	p := &process{}
	p.OnClose(t.release)
	if err := p.start(ctx, t); err != nil {
		return nil, inert.Error(p.Abandon(err))
	}
	return p, nil
}

func (t *template) Close() error {
	t.mu.Lock()
	already := t.closed
	t.closed = true
	t.mu.Unlock()
	if already {
		return nil
	}
	return t.release()
}

// release ends the template if its last user has gone.
func (t *template) release() error {
	t.mu.Lock()
	t.users--
	last := t.users == 0
	t.mu.Unlock()
	if !last {
		return nil
	}
	_ = t.control.Close()
	return t.Process.Close()
}
