package plugin

import "context"

// An Admission describes a program that is about to start.
type Admission struct {
	RunID, Tool string
	// Lasting is set for a job or an interpreter, which outlives its call.
	Lasting bool
	// Stop ends the program, whose result then gives the reason. It may be called at any time, and more than once.
	Stop func(reason string)
	// AwaitGone waits until the sandboxes of the programs that have ended so far are gone, which takes a while longer.
	AwaitGone func()
}

// A stopReason is why whoever admitted a run has ended it.
type stopReason string

func (r stopReason) Error() string { return "the run was stopped, because " + string(r) }

// admit waits until the caller lets one of the call's programs start. lasting says that it will outlive the call.
func (c *invocation) admit(ctx context.Context, lasting bool) (leave func(), err error) {
	if c.Admit == nil {
		return func() {}, nil
	}
	return c.Admit(ctx, Admission{
		RunID: c.runID, Tool: c.Tool, Lasting: lasting, AwaitGone: c.session.sandboxes.AwaitReleased,
		Stop: func(reason string) { c.stop(stopReason(reason)) },
	})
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
