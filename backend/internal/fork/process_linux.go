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
	"github.com/glovebox-sh/glovebox/backend/internal/rights"
)

// errSilent means that a request for a fork got no answer at all.
var errSilent = errors.New("the template has ended")

// A process is the first of a forked sandbox. It is not our child, so how it ended is not known.
type process struct {
	lifecycle.Sandbox
	link  *os.File
	group cgroup.Group
}

func (p *process) Socket() *os.File            { return p.link }
func (p *process) Read(b []byte) (int, error)  { return p.link.Read(b) }
func (p *process) Write(b []byte) (int, error) { return p.link.Write(b) }

func (p *process) Cause() error {
	return p.Explain(lifecycle.Ending{MemoryKill: p.group.OutOfMemory()})
}

func (p *process) start(ctx context.Context, t *template) error {
	p.Description = t.Info
	p.Description.Detail += ", forked"
	p.group = t.parent.Make(t.limits)
	p.OnClose(p.group.Remove)
	if !p.enforces(t) {
		return errors.New("a fork cannot be given the cgroup that other sandboxes have")
	}
	if err := p.request(t); err != nil {
		return err
	}

	// A fork that we give up on finds its link closed, and exits.
	_ = p.link.SetReadDeadline(time.Now().Add(forkTimeout))
	stop := context.AfterFunc(ctx, func() { _ = p.link.SetReadDeadline(time.Now()) })
	answer, err := rights.Receive(p.link, make([]byte, 1024))
	if len(answer.FDs) > 0 {
		p.OnClose((&lifecycle.PidFD{FD: answer.FDs[0]}).Kill)
	}
	switch {
	case !stop():
		return ctx.Err()
	case len(answer.FDs) > 0:
		return p.link.SetReadDeadline(time.Time{})
	case err == nil:
		return fmt.Errorf("a fork cannot confine itself: %s", answer.Data)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the template did not answer within %v", forkTimeout)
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

// request makes the link, and asks the template for a fork.
func (p *process) request(t *template) error {
	members, err := p.group.OpenMembers(t.limits)
	defer rights.Close(members...)
	if err != nil {
		return fmt.Errorf("cannot prepare a fork's cgroup: %w", err)
	}
	var theirs *os.File
	if p.link, theirs, err = rights.Pair(unix.SOCK_STREAM); err != nil {
		return err
	}
	defer theirs.Close()
	p.OnClose(p.link.Close)
	_ = t.control.SetWriteDeadline(time.Now().Add(forkTimeout))
	err = rights.Send(t.control, []byte{0}, append([]int{int(theirs.Fd())}, members...)...)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return errSilent
	}
	return err
}
