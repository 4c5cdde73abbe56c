package plugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// save writes the source to the file that save_to names, if it names one.
func (c *invocation) save(
	ctx context.Context, view workspace.View, tracker *changes.Tracker, req request,
) (*result.Saved, error) {
	if req.saveTo == "" {
		return nil, nil
	}
	if c.Scope != nil && c.Scope.Save != nil {
		return c.saveThroughHost(ctx, view, tracker, req)
	}
	file, err := tracker.Create(ctx, req.saveTo)
	if err != nil {
		return nil, c.saveError(view, req, err)
	}
	defer file.Abort()
	var saved result.Saved
	if _, err = file.Write(req.program.Source); err == nil {
		saved.Path, saved.Operation, err = file.Commit()
	}
	if err != nil {
		return nil, fmt.Errorf("save_to failed, and nothing was run: %w", inert.Error(err))
	}
	return &saved, nil
}

// saveThroughHost lets a host application write the file, so that its own rules for files hold too.
func (c *invocation) saveThroughHost(
	ctx context.Context, view workspace.View, tracker *changes.Tracker, req request,
) (*result.Saved, error) {
	real, err := view.CheckCreate(req.saveTo)
	if err != nil {
		return nil, c.saveError(view, req, err)
	}
	defer tracker.Made()
	if err := tracker.Saving(ctx, real); err != nil {
		return nil, err
	}
	operation, err := c.Scope.Save(ctx, real, view.Mode)
	if err != nil {
		return nil, c.saveError(view, req, err)
	}
	return &result.Saved{Path: real, Operation: operation}, nil
}

func (c *invocation) saveError(view workspace.View, req request, err error) error {
	err = inert.Error(err)
	if denial, denied := errors.AsType[*policy.Denial](err); denied {
		o := newOffer(view, req.allow.Net)
		if c.canGrant() && (c.Scope == nil || c.Scope.Save == nil) { // A host application would still refuse.
			o.addDenial(result.Denial{Kind: result.FileDenial, Target: denial.Path, Reason: denial.Reason}, true)
		}
		markers := result.Terms{Mode: view.Mode, CanEscalate: c.canEscalate(view.Mode)}.DenialMarkers(true, o.text())
		return refusal.Denied.Errorf("save_to was refused, and nothing was run: %w\n%s", err,
			strings.Join(markers, "\n"))
	}
	if errors.Is(err, fs.ErrPermission) {
		return refusal.Denied.Errorf("save_to failed, and nothing was run: %w", err)
	}
	return refusal.Invalid.Errorf("save_to failed, and nothing was run: %w", err)
}
