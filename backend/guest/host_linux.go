package guest

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// manyQuestions is how many a run must ask before a direct link is worth its setting up.
const manyQuestions = 8

// host is the broker's way to the host.
type host struct {
	link *protocol.Peer
	// questions counts those of this run. direct is nil until there have been many.
	questions int
	direct    *protocol.Direct
}

func (h *host) Ask(question protocol.Question) protocol.Verdict { return h.ask(question) }
func (h *host) Draft(draft protocol.Draft)                      { h.ask(draft) }
func (h *host) Refused(refusal protocol.Refusal)                { _ = h.link.Send(refusal) }
func (h *host) Unnamed(unnamed protocol.Unnamed)                { _ = h.link.Send(unnamed) }

func (h *host) Notify(notices protocol.Notices) {
	link := h.link
	if h.direct != nil {
		link = h.direct.Peer
	}
	_ = link.Send(notices)
}

func (h *host) ask(question any) protocol.Verdict {
	if h.questions++; h.questions == manyQuestions && h.link.PassesDescriptors() {
		if direct, theirs, err := protocol.NewDirect(); err == nil {
			h.direct = direct
			_ = h.link.Post(protocol.Message{Body: protocol.Descriptor{Number: protocol.DirectLink}, Conn: theirs})
		}
	}
	var answer any
	if h.direct != nil {
		answer = h.direct.Exchange(question)
	} else {
		answer = h.link.Ask(context.Background(), protocol.Message{Body: question}).Body
	}
	verdict, answered := answer.(protocol.Verdict)
	if !answered {
		verdict.Errno = int(unix.EIO)
	}
	return verdict
}

func (h *host) EndRun() {
	if h.direct != nil {
		h.direct.Close()
	}
	h.questions, h.direct = 0, nil
}
