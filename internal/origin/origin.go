// Package origin carries where a request came from, from the team server to the audit log.
package origin

import "context"

// An Origin is what a request's audit lines say of it.
type Origin struct {
	// ID is the request's, Client is an IP address, and Token is the name of the token that was shown.
	ID, Client, Token string
}

type key struct{}

// With returns a context that carries o.
func With(ctx context.Context, o Origin) context.Context { return context.WithValue(ctx, key{}, o) }

// From returns the Origin that ctx carries, or the zero one.
func From(ctx context.Context) Origin {
	o, _ := ctx.Value(key{}).(Origin)
	return o
}
