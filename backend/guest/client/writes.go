package client

import (
	"context"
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

// handleWrite deals with a message about the program's writes.
func (p *Process) handleWrite(m protocol.Message) error {
	watcher := p.program.Watcher
	if watcher == nil {
		watcher = indifferent{}
	}
	var verdict protocol.Verdict
	switch body := m.Body.(type) {
	case protocol.Change:
		change := p.onHost(body)
		verdict = watcher.Ask(p.doomed, change)
		// The guest knows the folder by its own name for it.
		if rest, found := strings.CutPrefix(change.Path, verdict.Free); verdict.Free != "" && found {
			verdict.Free = body.Path[:max(len(body.Path)-len(rest), 0)]
		}
	case protocol.Draft:
		body.Path = p.hostPath(body.Path)
		watcher.Draft(p.doomed, body)
	case protocol.Notices:
		for i := range body {
			body[i].Change = p.onHost(body[i].Change)
		}
		watcher.Notify(body)
		return nil
	case protocol.Unnamed:
		watcher.Unnamed(max(body.Bytes, 0))
		return nil
	case protocol.Refusal:
		if len(p.exit.Refusals) < maxRefusals && len(body.Path)+len(body.Missing) <= 2*maxFactBytes {
			body.Errno = inert.Line(body.Errno)
			p.exit.Refusals = append(p.exit.Refusals, body)
		}
		return nil
	default:
		return unexpected(body)
	}
	// Once the run is being killed the watcher may have left its work undone, so no further change goes ahead.
	if p.doomed.Err() != nil && !verdict.Done {
		verdict = protocol.Verdict{Errno: canceled}
	}
	_ = p.sandbox.link.Post(m.Answer(verdict))
	return nil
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

// indifferent allows whatever the mounts do.
type indifferent struct{}

func (indifferent) Ask(context.Context, protocol.Change) protocol.Verdict { return protocol.Verdict{} }
func (indifferent) Draft(context.Context, protocol.Draft)                 {}
func (indifferent) Notify(protocol.Notices)                               {}
func (indifferent) Unnamed(int64)                                         {}
