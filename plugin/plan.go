package plugin

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/environment"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// A plan is a request that has been checked against the policy and the disk. Making one changes nothing.
type plan struct {
	request
	// view has the mode in which the program will run, and its working directory as its folder.
	view     workspace.View
	launcher *sandbox.Launcher
	// escalates says that a person must first approve that mode.
	escalates bool
	needs     environment.Needs
	notes     []string
	made      time.Time
}

// plan checks everything that can be checked before a person is asked or a place is taken.
func (c *invocation) plan(req request) (plan, error) {
	s := c.session
	mode, notes, err := s.mode(c.Scope)
	if err != nil {
		return plan{}, err
	}
	p := plan{request: req, launcher: s.sandboxes, notes: notes}
	// DeepSeek Harness grants the current mode without asking.
	if req.widerMode != "" && (req.widerMode != mode || c.Scope == nil) {
		if verdict := s.config.Policy.CheckEscalation(mode, req.widerMode); !verdict.Allowed {
			return plan{}, refusal.Denied.Errorf("sandbox_permissions was refused: %s", verdict.Reason)
		}
		mode, p.escalates = req.widerMode, true
	}
	c.record.Update(func(line *audit.Line) { line.Mode = mode })

	if err := workspace.CheckSize("workdir", req.workdir); err != nil {
		return plan{}, err
	}
	if p.view, err = s.view(c.Scope, mode); err != nil {
		return plan{}, err
	}
	if p.view, err = p.view.In(req.workdir); err != nil {
		return plan{}, err
	}
	if p.view, err = s.withBaseInterpreter(p.view); err != nil {
		return plan{}, err
	}
	if req.saveTo != "" {
		if _, err := p.view.CheckCreate(req.saveTo); err != nil {
			return plan{}, c.saveError(mode, err)
		}
	}
	p.needs, err = s.environments.Needs(p.view, req.program.Source, req.packages)
	p.made = time.Now()
	return p, err
}

// stale reports whether the disk has had time to move on, as it does while a person decides or a call queues.
func (p plan) stale() bool {
	return p.view.Root != "" && (p.escalates || time.Since(p.made) > 10*time.Millisecond)
}

// approve asks a person, if the plan escalates.
func (c *invocation) approve(ctx context.Context, p plan) error {
	if !p.escalates {
		return nil
	}
	mode := p.view.Mode
	err := refusal.Denied.Errorf("sandbox_permissions was refused: there is nobody to ask for approval here; "+
		"the operator can set --mode %s", mode)
	if c.Approve != nil {
		question := Escalation{
			Mode: mode, Justification: p.justification, Source: string(p.text), IsCommand: p.isCommand,
		}
		if err = c.Approve(ctx, question); err != nil {
			err = refusal.Denied.Errorf("the escalation to %s was not approved, and nothing was run: %w", mode, err)
		}
	}
	c.record.Update(func(line *audit.Line) { line.Approval = &audit.Approval{Mode: mode, Granted: err == nil} })
	return err
}

// canEscalate reports whether a person could be asked for a mode wider than this one.
func (c *invocation) canEscalate(mode policy.Mode) bool {
	return c.Approve != nil && c.session.config.Policy.Lower(policy.DangerFullAccess).Wider(mode)
}
