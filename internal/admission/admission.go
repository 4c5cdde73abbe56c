// Package admission tells the team server, in the context of a session's Admit, which run asks for a place.
package admission

import "context"

// A Request describes a run that is about to start.
type Request struct {
	RunID, Tool string
	// Lasting is set for a job or an interpreter, which outlives its call.
	Lasting bool
	// Stop ends the run, whose result then gives the reason. It may be called at any time, and more than once.
	Stop func(reason string)
}

type key struct{}

// With returns a context that carries r.
func With(ctx context.Context, r Request) context.Context { return context.WithValue(ctx, key{}, r) }

// From returns the Request that ctx carries, or the zero one.
func From(ctx context.Context) Request {
	r, _ := ctx.Value(key{}).(Request)
	return r
}
