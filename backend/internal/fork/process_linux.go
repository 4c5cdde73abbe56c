package fork

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
)

// errSilent means that a request for a fork got no answer at all.
var errSilent = errors.New("the template has ended")

// A process is the first of a forked sandbox. It is not our child, so how it ended is not known.
type process struct {
	lifecycle.Piped
	group cgroup.Group
}

func (p *process) Cause() error {
	p.AwaitStderr()
	return p.Explain(lifecycle.Ending{MemoryKill: p.group.OutOfMemory()})
}

func (p *process) start(ctx context.Context, t *template) error {
	p.Description, p.UseSocket = t.Info, t.isGuest
	p.Description.Detail += ", forked"
	p.group = t.parent.Make(t.limits)
	p.OnClose(p.group.Remove)
	if !p.enforces(t) {
		return errors.New("a fork cannot be given the cgroup that other sandboxes have")
	}
	entrances, err := p.group.OpenEntrances(t.limits)
	for _, file := range entrances {
		defer file.Close()
	}
	if err != nil {
		return fmt.Errorf("cannot prepare a fork's cgroup: %w", err)
	}
	answers, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer answers.Close()
	err = p.Connect(func(stdin, stdout, stderr *os.File) error {
		return t.request(append([]*os.File{stdin, stdout, stderr, theirs}, entrances...))
	})
	_ = theirs.Close()
	if err != nil {
		return err
	}

	// A fork that we give up on fails to answer, and exits.
	_ = answers.SetReadDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = answers.SetReadDeadline(time.Now()) })()
	answer, rights := make([]byte, 1024), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := answers.ReadMsgUnix(answer, rights)
	if first := receivedProcess(rights[:rightsLen]); first != nil {
		p.OnClose(first.Kill)
		return nil
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case n > 0:
		return fmt.Errorf("a fork cannot confine itself: %s", answer[:n])
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the template did not answer within %v", patience)
	}
	return errSilent
}

// enforces reports whether every limit that was asked for, and that the template's Info declares, will hold.
func (p *process) enforces(t *template) bool {
	declared, has := t.Info.Guarantees, p.group.Dirs
	return (t.limits.Memory == 0 || !declared.Memory || has[cgroup.Memory] != "") &&
		(t.limits.CPUs == 0 || !declared.CPUs || has[cgroup.CPU] != "") &&
		(t.limits.Pids == 0 || !declared.Pids || has[cgroup.Pids] != "" || t.Inside.Processes > 0)
}

// request asks for a fork that takes these files.
func (t *template) request(files []*os.File) error {
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file.Fd()) // This also puts it in blocking mode, as the guest expects.
	}
	_ = t.control.SetWriteDeadline(time.Now().Add(patience))
	_, _, err := t.control.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return errSilent
	}
	return err
}

// receivedProcess returns the pidfd in a control message, or nil.
func receivedProcess(control []byte) *lifecycle.PidFD {
	messages, _ := unix.ParseSocketControlMessage(control)
	if len(messages) == 0 {
		return nil
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	if len(fds) == 0 {
		return nil
	}
	return &lifecycle.PidFD{FD: fds[0]}
}
