package client

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

const maxRefusals = 400

// A Watcher decides on each change that the guest is to make in a writable mount. Its methods are called one at a
// time, in the guest's order, and the program waits for Ask and Draft. Paths are the host's, and are the guest's word.
type Watcher interface {
	Ask(context.Context, protocol.Change) protocol.Verdict
	Draft(context.Context, protocol.Draft)
	Notify(protocol.Notices)
	Unnamed(bytes int64)
}

// handleWrite deals with a message about the program's writes, which came over link.
func (p *Process) handleWrite(link *protocol.Peer, m protocol.Message) error {
	p.watching.Lock()
	defer p.watching.Unlock()
	watcher := p.program.Watcher
	if watcher == nil {
		watcher = allowAll{}
	}
	var verdict protocol.Verdict
	switch body := m.Body.(type) {
	case protocol.Question:
		p.notify(watcher, body.Earlier)
		change := p.onHost(body.Change)
		verdict = watcher.Ask(p.killCtx, change)
		// The guest knows the folder by its own name for it.
		if rest, found := strings.CutPrefix(change.Path, verdict.Free); verdict.Free != "" && found {
			verdict.Free = body.Change.Path[:max(len(body.Change.Path)-len(rest), 0)]
		}
	case protocol.Draft:
		body.Path = p.hostPath(body.Path)
		watcher.Draft(p.killCtx, body)
	case protocol.Notices:
		p.notify(watcher, body)
		return nil
	case protocol.Unnamed:
		watcher.Unnamed(max(body.Bytes, 0))
		return nil
	default:
		return unexpected(body)
	}
	// Once the run is being killed the watcher may have left its work undone, so no further change goes ahead.
	if p.killCtx.Err() != nil && !verdict.Done {
		verdict = protocol.Verdict{Errno: canceled}
	}
	_ = link.Post(m.Answer(verdict))
	return nil
}

func (p *Process) notify(watcher Watcher, notices protocol.Notices) {
	for i := range notices {
		notices[i].Change = p.onHost(notices[i].Change)
	}
	if len(notices) > 0 {
		watcher.Notify(notices)
	}
}

func (p *Process) addRefusal(refusal protocol.Refusal) {
	if len(p.exit.Refusals) < maxRefusals && len(refusal.Path)+len(refusal.Missing) <= 2*maxFactBytes {
		refusal.Errno = inert.Line(refusal.Errno)
		p.exit.Refusals = append(p.exit.Refusals, refusal)
	}
}

// serveDirect handles the rest of the run's questions and notices as they come over conn.
func (p *Process) serveDirect(conn io.Closer) error {
	direct, err := protocol.AcceptDirect(conn)
	if err != nil {
		return err
	}
	p.direct, p.directEnded = direct, make(chan struct{})
	go func() {
		defer close(p.directEnded)
		defer direct.Close()
		err := direct.Serve(func(m protocol.Message) error { return p.handleWrite(direct.Peer, m) })
		if errors.Is(err, protocol.ErrCorrupt) {
			_ = p.sandbox.Process.Close()
		}
	}()
	return nil
}

// endDirect returns when the last notices of a run that has ended have been handled.
func (p *Process) endDirect() {
	if p.direct != nil {
		p.direct.Shutdown()
		<-p.directEnded
	}
}

// canceled is Linux's ECANCELED.
const canceled = 125

func (p *Process) onHost(change protocol.Change) protocol.Change {
	change.Path = p.hostPath(change.Path)
	if change.From != "" && change.Op != protocol.Symlink {
		change.From = p.hostPath(change.From)
	}
	return change
}

// hostPath returns the host's own name for a path of the sandbox.
func (p *Process) hostPath(path string) string {
	path = hostpath.FromGuest(path)
	for _, link := range p.sandbox.links {
		if rest, found := strings.CutPrefix(path, link.Path); found && hostpath.Within(link.Path, path) {
			return link.Target + rest
		}
	}
	return path
}

// allowAll allows whatever the mounts do.
type allowAll struct{}

func (allowAll) Ask(context.Context, protocol.Change) protocol.Verdict { return protocol.Verdict{} }
func (allowAll) Draft(context.Context, protocol.Draft)                 {}
func (allowAll) Notify(protocol.Notices)                               {}
func (allowAll) Unnamed(int64)                                         {}
