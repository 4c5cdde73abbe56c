package main

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin"
)

// forkingFinding tells doctor's reader whether batch and serve would fork their sandboxes. It says nothing of a
// backend that never does.
func forkingFinding(ctx context.Context, c plugin.Config) string {
	trial := &templateTrial{Backend: c.Backend, ctx: ctx, err: errors.ErrUnsupported}
	c.Backend = trial
	if session, err := trialSession(c); err == nil {
		session.Warm(nil)
		_ = session.Close()
	}
	switch {
	case trial.err == nil:
		return "batch and serve fork sandboxes from a template"
	case errors.Is(trial.err, errors.ErrUnsupported):
		return ""
	}
	return "not possible here, so batch and serve use spares, which are slower: " + trial.err.Error()
}

// A templateTrial takes a pool's place. Asked to warm a Spec, it tries a template for it.
type templateTrial struct {
	backend.Backend
	ctx context.Context
	err error
}

func (t *templateTrial) Unpooled() backend.Backend { return t.Backend }

func (t *templateTrial) Warm(spec backend.Spec) {
	var template backend.Template
	if template, t.err = templateOf(t.ctx, t.Backend, spec); t.err == nil {
		t.err = template.Close()
	}
}
