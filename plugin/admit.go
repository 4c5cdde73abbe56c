package plugin

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/admission"
)

// A stopReason is why whoever admitted a run has ended it.
type stopReason string

func (r stopReason) Error() string { return "the run was stopped, because " + string(r) }

// admit waits for a place for one of the call's programs. lasting says that the program will outlive the call.
func (c *invocation) admit(ctx context.Context, lasting bool) (leave func(), err error) {
	if c.session.config.Admit == nil {
		return func() {}, nil
	}
	return c.session.config.Admit(admission.With(ctx, admission.Request{
		RunID: c.runID, Tool: c.Tool, Lasting: lasting,
		Stop: func(reason string) { c.stop(stopReason(reason)) },
	}))
}

// untilStopped returns a context that also ends if whoever admitted the call stops it.
func (c *invocation) untilStopped(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(c.stopped, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}
