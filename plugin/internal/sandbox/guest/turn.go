package guest

import (
	"context"
	"maps"
	"time"
)

// A Turn makes a Request one of many in the same sandbox, whose interpreter lasts from each to the next.
type Turn string

// The kinds of Turn. The first in a sandbox must be a Cell.
const (
	// Cell runs Source in the interpreter, as a notebook would.
	Cell Turn = "cell"
	// Pause runs nothing new. It carries what threads and children do, until its context ends.
	Pause Turn = "pause"
)

// interruptGrace is how long a Cell has to end after an interrupt, before the guest kills the interpreter.
const interruptGrace = 2 * time.Second

func (r Request) interrupts() bool { return r.Interrupt != nil && r.Interrupt() }

// carryLastingConnections lets connections outlast the turn that opened them. All use the first turn's network.
func (s *Sandbox) carryLastingConnections(r *run) {
	if s.lasting == nil {
		s.lasting = &run{Request: r.Request, channel: r.channel, handlers: map[byte]func(frame) error{}}
		s.lasting.carryConnections(context.Background(), s)
		r.senders = append(r.senders, s.lasting.senders...)
	}
	maps.Copy(r.handlers, s.lasting.handlers)
}

// EndTurns ends what has outlasted turns. Call it after Close, when no Run is under way.
func (s *Sandbox) EndTurns() {
	if s.lasting != nil {
		for _, finish := range s.lasting.atEnd {
			finish()
		}
	}
}

// untilKilled returns a context that ends when the program is killed, which for one that is interrupted is not at once.
func (r Request) untilKilled(ctx context.Context) (_ context.Context, release func()) {
	if r.Interrupt == nil {
		return ctx, func() {}
	}
	killed, kill := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		if r.interrupts() {
			time.AfterFunc(interruptGrace, kill)
		} else {
			kill()
		}
	})
	return killed, func() {
		unwatch()
		kill()
	}
}
