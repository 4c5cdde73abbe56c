// Package ahead lets a pool tell a backend that a sandbox is being started as a spare, which no call is waiting for.
package ahead

import "context"

type key struct{}

// Mark returns the context with which to start a spare.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Marked reports whether ctx is that of a spare's start.
func Marked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
