package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	goruntime "runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// grace is how long a cancelled runtime may go on. Left to finish, it tells
// us its process; killed, it may have put that anywhere.
const grace = 2 * time.Second

// gvisorMounts is about the most that runsc takes: it sends a descriptor for each in one message.
const gvisorMounts = 240

// launch starts one sandbox with r, which is a template if it has a layout. It leaves nothing behind when it fails.
func launch(ctx context.Context, h *host, r runtime, image rootfs, spec backend.Spec,
	template *fork.Layout,
) (_ *process, err error) {
	plan := plan{
		Spec: spec, name: ownedname.New(), imageEnv: image.env,
		rootless: h.rootless, gvisor: r.kind == runsc, cgroups: h.cgroupsFor(r), nproc: h.countsProcesses(r),
	}
	p := &process{bundle: bundle{h, plan.name}, cgroups: plan.cgroups, gvisor: plan.gvisor, countsProcesses: plan.nproc}
	mounts := links.Mounts(spec)
	if template != nil {
		if plan.gvisor {
			return nil, errNoForks
		}
		mounts, p.Stdin = template.Mounts, template.Stdin
	}
	if len(spec.Argv) == 0 {
		guest, err := delivery.Deliver(h.stateDir)
		if err != nil {
			return nil, err
		}
		plan.Argv, plan.Env = guest.Argv, append(delivery.Env(image.env), spec.Env...)
		mounts = append([]links.Mount{{Mount: backend.Mount{Path: delivery.Dir}, Source: guest.Folder}}, mounts...)
		// gVisor's descriptors are not the host's.
		if p.UseSocket = template == nil && !plan.gvisor; p.UseSocket {
			plan.Env = append(plan.Env, protocol.SocketEnv+"=1")
		}
	}
	p.OnClose(p.end)
	defer func() {
		if err != nil {
			err = p.Abandon(err)
		}
	}()
	go plan.cgroups.prime()
	if err := p.bundle.create(plan.cgroups); err != nil {
		return nil, err
	}
	if err := layOut(h, &plan, mounts, p.bundle.path(), image); err != nil {
		return nil, err
	}
	config := translate(plan)
	if err := addSeccomp(config, plan.gvisor); err != nil {
		return nil, err
	}
	if template != nil {
		loosen(config)
	}
	data, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(p.bundle.path(configFile), data, 0o600); err != nil {
		return nil, fmt.Errorf("cannot write to the state folder: %w", err)
	}
	if err := cmp.Or(p.run(ctx, r), ctx.Err()); err != nil {
		if plan.gvisor && len(plan.binds) > gvisorMounts && ctx.Err() == nil {
			return nil, fmt.Errorf("%w; gVisor may not take %d mounts, so narrow the workspace or use --runtime runc",
				err, len(plan.binds))
		}
		return nil, err
	}
	if err := confirmReadOnly(p.pid, plan.binds); err != nil {
		return nil, &runtimeError{runtime: r, said: err.Error()}
	}
	p.Description = h.describe(r, plan.cgroups.confirm(plan.name, spec.Limits))
	return p, nil
}

// run has the runtime start the bundle, and takes over its process.
func (p *process) run(ctx context.Context, r runtime) error {
	h := p.bundle.host
	args := append(r.flags(h), "run", "--detach", "--pid-file", p.bundle.path(pidFile), p.bundle.name)
	cmd := exec.CommandContext(ctx, r.path, args...)
	cmd.Dir = p.bundle.path()
	// Runtimes act on variables such as NOTIFY_SOCKET and LISTEN_FDS.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	// A session of its own keeps the terminal and its Ctrl-C away.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return os.ErrProcessDone }, grace
	err := p.Connect(func(stdin, stdout, stderr *os.File) error {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		return startWithUmask(cmd)
	})
	if err != nil {
		return cmp.Or(ctx.Err(), error(&runtimeError{runtime: r, said: err.Error()}))
	}
	if err = cmd.Wait(); err != nil && ctx.Err() != nil {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
	}
	p.pid, _ = strconv.Atoi(readText(p.bundle.path(pidFile)))
	if err == nil && p.pid <= 0 {
		err = errors.New("it named no process")
	}
	if err != nil {
		if p.cgroups.memoryKilled(p.bundle.name) {
			return fmt.Errorf("%w while it started; raise --memory", backend.ErrOutOfMemory)
		}
		p.AwaitStderr()
		said := cmp.Or(p.LastWords(), err.Error())
		if advice := delivery.Advice(said); advice != "" {
			return fmt.Errorf("%s (%s)", advice, said)
		}
		return &runtimeError{runtime: r, rootless: h.rootless, diskFull: nearlyFull(h.path()), said: said}
	}
	if p.first, err = lifecycle.OpenProcess(p.pid); err != nil {
		return err
	}
	return p.bundle.started(p.pid)
}

// nearlyFull allows for the few blocks that a failed runtime has given back.
func nearlyFull(dir string) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail < 256
}

// startWithUmask starts cmd with a umask of 022, without changing ours. Under a
// strict one, a runtime makes folders above a mount that only root can enter.
func startWithUmask(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		goruntime.LockOSThread() // for good: the thread ends with this goroutine
		if unix.Unshare(unix.CLONE_FS) == nil {
			unix.Umask(0o022)
		}
		started <- cmd.Start()
	}()
	return <-started
}
