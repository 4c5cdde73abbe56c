package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/backend/native/internal/conffiles"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/lockedtree"
)

type confined struct {
	options      Options
	finder       *python.Finder
	parentCgroup func() cgroup.Group
	landlock     func() landlock

	// Once namespaces have worked, a failure is an error and not a reason to do
	// without them. Once they have been barred, they are not tried again.
	worked atomic.Bool
	barred atomic.Pointer[error]

	lastSweep atomic.Int64
}

func newConfined(options Options) *confined {
	return &confined{
		options: options, finder: options.finder(), parentCgroup: sync.OnceValue(cgroup.Parent),
		landlock: landlockVersion,
	}
}

// Check runs Python in a sandbox, since nothing less shows what the kernel allows.
func (c *confined) Check(ctx context.Context, _ string) (backend.Info, error) {
	p, err := c.start(ctx, backend.Spec{
		Argv: []string{"python3", "-I", "-S", "-c", "print('ok')"},
		UID:  os.Getuid(), GID: os.Getgid(),
		Limits: backend.Limits{Memory: 1 << 30, CPUs: 1, Pids: 64},
	}, python.NewWorkspace(backend.Spec{}).Strict())
	if err != nil {
		return backend.Info{}, inert.Error(err)
	}
	defer p.Close()
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()
	out, _ := io.ReadAll(io.LimitReader(p, 3))
	if err := ctx.Err(); err != nil {
		return backend.Info{}, err
	}
	if string(out) != "ok\n" {
		return backend.Info{}, fmt.Errorf("%s does not start in a sandbox; name another interpreter with --python: %w",
			p.Info().Python, p.Cause())
	}
	return p.Info(), nil
}

func (c *confined) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	p, err := c.start(ctx, spec, python.NewWorkspace(spec))
	if err != nil {
		return nil, inert.Error(err)
	}
	return p, nil
}

// start makes a sandbox with namespaces or, where they are barred, without.
func (c *confined) start(ctx context.Context, spec backend.Spec, ws python.Workspace) (*process, error) {
	if err := errors.Join(ctx.Err(), checkCommand(spec), checkUser(spec)); err != nil {
		return nil, err
	}
	defer c.sweep()
	if c.barred.Load() == nil {
		p, err := c.prepare(ctx, spec, ws, nil).startNamespaced(ctx)
		if err == nil {
			c.worked.Store(true)
		}
		if !errors.Is(err, errBarred) || c.worked.Load() {
			return p, err
		}
		c.barred.Store(&err)
	}
	return c.prepare(ctx, spec, ws, nil).startWeak(ctx, *c.barred.Load())
}

func checkUser(spec backend.Spec) error {
	if os.Getuid() != 0 && (spec.UID != os.Getuid() || spec.GID != os.Getgid()) {
		return fmt.Errorf("only root can run a sandbox as another user (%d:%d)", spec.UID, spec.GID)
	}
	return nil
}

// sweep clears up after owners that died, in the background and at most once a second.
func (c *confined) sweep() {
	if now := time.Now().Unix(); c.lastSweep.Swap(now) == now {
		return
	}
	go func() {
		c.parentCgroup().Sweep()
		if c.barred.Load() != nil {
			sweepPrivate()
		}
	}()
}

// A sandbox is one that is being started.
type sandbox struct {
	*process
	spec backend.Spec
	// host waits for the facts that are gathered while the stage starts.
	host func() (host, error)
	// bornInto is the cgroup, on v2, where the stage has to start in it.
	bornInto cgroup.Group
	// terminal is the master of the one that a sandbox with no namespaces is given.
	terminal *os.File
}

// prepare begins to make the sandbox's cgroup and to survey the host. template is nil for an ordinary sandbox.
func (c *confined) prepare(ctx context.Context, spec backend.Spec, ws python.Workspace,
	template *fork.Layout,
) *sandbox {
	s := &sandbox{process: &process{}, spec: spec}
	s.UseSocket = len(spec.Argv) == 0 && template == nil
	parent := c.parentCgroup() // It cannot move us once a child shares our cgroup, so it comes first.
	group := sync.OnceValue(func() cgroup.Group { return parent.Make(spec.Limits) })
	s.OnClose(func() error { return group().Remove() })
	s.memoryKilled = func() bool { return group().OutOfMemory() }
	s.host = sync.OnceValues(func() (host, error) {
		install, err := c.finder.Find(ctx, ws)
		if err != nil {
			return host{}, err
		}
		h, err := survey(spec, install, ws, template)
		if len(spec.Argv) == 0 {
			h.compiled = c.finder.Compiled(ctx, ws, install)
		}
		h.addTools(c.options, spec, ws)
		if !ws.Exposes(c.options.StateDir) {
			h.shippedEtc = conffiles.Update("/", c.options.StateDir)
		}
		h.landlock, h.group = c.landlock(), group()
		h.ungroup, h.countsProcesses = canUngroup(), countsProcesses(spec.UID)
		return h, err
	})
	go s.host() //nolint:errcheck // the result is kept
	if parent.V2 {
		s.bornInto = group()
	}
	return s
}

func (s *sandbox) startNamespaced(ctx context.Context) (*process, error) {
	err := s.launch(ctx, namespaces(s.spec), func() (stage.Plan, error) {
		h, err := s.host()
		if err != nil {
			return stage.Plan{}, err
		}
		s.Description = namespacedInfo(s.spec, h)
		return namespacedPlan(s.spec, h), nil
	})
	if err != nil {
		return nil, s.Abandon(err)
	}
	return s.process, nil
}

// startWeak does without namespaces. barred says why.
func (s *sandbox) startWeak(ctx context.Context, barred error) (*process, error) {
	h, err := s.host()
	if err != nil {
		return nil, s.Abandon(err)
	}
	if filter.Stopped() { // The outer guest makes a program's writes, so they would never meet our Landlock rules.
		return nil, s.Abandon(errors.New("cannot confine programs further inside another glovebox sandbox; with " +
			"--mode danger-full-access they run in that one"))
	}
	if h.landlock < landlockTruncate {
		return nil, s.Abandon(fmt.Errorf(
			"cannot confine programs: %w, and the kernel lacks the Landlock of Linux 6.2 or later. %s",
			barred, namespaceFix()))
	}
	h.system, h.login = append(h.system, accountFiles()...), loginName(s.spec.UID)
	for _, path := range conffiles.Unedited("/", h.shippedEtc) {
		h.system = append(h.system, file{path: path})
	}
	if s.spec.UID != os.Getuid() {
		s.spec.Home = "" // With no mounts, that user has no way into root's state folder.
	}
	private, err := makePrivate(s.spec, h.compiled)
	if err != nil {
		return nil, s.Abandon(fmt.Errorf("cannot make the sandbox's temporary folder; check TMPDIR: %w", err))
	}
	s.OnClose(func() error { return lockedtree.Remove(private) })
	// A machine that has no terminal to spare still runs programs, and the guest says what is missing.
	if s.terminal, h.terminal, err = openTerminal(s.spec.UID); err == nil {
		s.OnClose(s.terminal.Close)
	}
	plan := func() (stage.Plan, error) { return weakPlan(s.spec, h, private), nil }
	if err := s.launch(ctx, &syscall.SysProcAttr{}, plan); err != nil {
		return nil, s.Abandon(err)
	}
	s.Description, s.kill = weakInfo(s.spec, h, barred), s.killGroup
	return s.process, nil
}
