package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
)

// errBarred means that this machine does not let us make or use namespaces.
var errBarred = errors.New("user namespaces cannot be used here")

// launch starts a stage, and returns once it has become the sandbox's program.
// plan is called while the stage starts up.
func (s *sandbox) launch(ctx context.Context, attr *syscall.SysProcAttr, plan func() (stage.Plan, error)) error {
	ours, theirs, err := rights.Pair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer ours.Close()
	defer theirs.Close()
	if dirs := s.bornInto.Folders(); len(dirs) > 0 {
		dir, err := os.Open(dirs[0])
		if err != nil {
			return err
		}
		defer dir.Close()
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
	}
	attr.Setsid = true
	cmd := &exec.Cmd{
		Path: self, Args: []string{"glovebox-stage"}, Dir: "/",
		Env:        stage.Env(),
		ExtraFiles: []*os.File{theirs}, SysProcAttr: attr,
	}
	if s.terminal != nil {
		cmd.ExtraFiles = append(cmd.ExtraFiles, s.terminal)
	}
	release := make(chan struct{})
	s.OnClose(func() error {
		close(release)
		return nil
	})
	err = s.spawn(cmd, func() error { return startPinned(cmd, release) })
	_ = theirs.Close()
	if attr.Cloneflags != 0 && isRefusal(err) {
		return fmt.Errorf("%w (making one: %w)", errBarred, errors.Unwrap(err))
	} else if err != nil {
		return fmt.Errorf("cannot start a sandbox: %w", err)
	}
	steps, err := plan()
	if err != nil {
		return err
	}
	return s.runPlan(ctx, ours, steps)
}

// startPinned starts cmd from a thread that lives until release is closed. The
// parent-death signal is sent when that thread ends, not when this process does.
func startPinned(cmd *exec.Cmd, release <-chan struct{}) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		<-release
	}()
	return <-started
}

// runPlan sends the stage its plan over channel, and waits for the outcome.
func (p *process) runPlan(ctx context.Context, channel *os.File, plan stage.Plan) error {
	defer context.AfterFunc(ctx, func() { _ = channel.SetDeadline(time.Now()) })()
	err := stage.NewConn(channel).Exec(plan.Compile())
	if failure, failed := errors.AsType[*stage.Failure](err); failed {
		return explain(plan, failure)
	} else if ctx.Err() != nil || err == nil {
		return ctx.Err()
	}
	return fmt.Errorf("cannot start a sandbox: %w", p.Cause())
}

// isRefusal reports whether err is one of the ways in which a kernel denies a namespace.
func isRefusal(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{unix.EPERM, unix.EACCES, unix.ENOSPC, unix.EINVAL, unix.ENOSYS}, errno)
}

// explain turns a stage's failure into an error that names the fix.
func explain(plan stage.Plan, failure *stage.Failure) error {
	step, errno := failure.Step, failure.Errno
	if step.Op == stage.Exec {
		hint := "only system folders, the interpreter and the mounts are there"
		switch {
		case plan.Argv[0] == self && errno == unix.EACCES:
			return errors.New("glovebox's own binary is the sandbox's guest, and the user that programs run as " +
				"may not execute it; chmod o+x it")
		case errno == unix.EACCES:
			hint = "the user that it runs as must be able to reach it; name another interpreter with --python"
		case errno == unix.E2BIG:
			hint = "shorten its arguments or environment"
		}
		return fmt.Errorf("cannot run %s in the sandbox (%w): %s", plan.Argv[0], errno, hint)
	}
	mountsProc := step.Op == stage.Mount && step.Source == "proc"
	switch {
	case errno == unix.ENOSYS:
		return fmt.Errorf("cannot set up a sandbox (%w): the native backend needs Linux 5.12 or later; "+
			"use --backend docker", failure)
	case isRefusal(errno) && (step.Op == stage.Enter || step.Op == stage.Loopback || mountsProc):
		// AppArmor grants a namespace with no power in it. In a container, masked paths bar a new /proc.
		return fmt.Errorf("%w (mounting in one: %w)", errBarred, errno)
	}
	return fmt.Errorf("cannot set up a sandbox: %w", failure)
}
