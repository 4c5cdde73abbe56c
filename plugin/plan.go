package plugin

import (
	"context"
	"fmt"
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
	// escalates says that a person must first approve that mode, and grants what else they must.
	escalates bool
	grants    []string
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
	if inside, err := p.view.In(req.workdir); err == nil {
		p.view, req.workdir = inside, ""
	}
	// Nothing is read through a grant until it is approved, since an error could quote it.
	ungranted := p.view
	if err := c.grant(&p); err != nil {
		return plan{}, fmt.Errorf("allow was refused: %w", err)
	}
	if p.view, err = p.view.In(req.workdir); err != nil {
		return plan{}, err
	}
	if req.saveTo != "" {
		if _, err := p.view.CheckCreate(req.saveTo); err != nil {
			return plan{}, c.saveError(p.view, req, err)
		}
	}
	p.needs, err = s.environments.Needs(ungranted, req.program.Source, req.packages)
	p.made = time.Now()
	return p, err
}

func (p plan) asks() bool { return p.escalates || p.grants != nil }

// stale reports whether the disk has had time to move on, as it does while a person decides or a call queues.
func (p plan) stale() bool {
	return p.view.Root != "" && (p.asks() || time.Since(p.made) > 10*time.Millisecond)
}

// approve asks a person, if the plan needs that.
func (c *invocation) approve(ctx context.Context, p plan) error {
	if !p.asks() {
		return nil
	}
	mode := p.view.Mode
	argument, subject, fix := "allow", "the added access", "add --read, --write or --allow-net"
	if p.escalates {
		argument, subject, fix = "sandbox_permissions", "the escalation to "+string(mode), "set --mode "+string(mode)
	}
	err := refusal.Denied.Errorf("%s was refused: there is nobody to ask for approval here; the operator can %s",
		argument, fix)
	if c.Approve != nil {
		question := Escalation{
			Mode: mode, Wider: p.escalates, Grants: p.grants, Justification: p.justification,
			Source: string(p.text), IsCommand: p.isCommand,
		}
		if err = c.Approve(ctx, question); err != nil {
			err = refusal.Denied.Errorf("%s was not approved, and nothing was run: %w", subject, err)
		}
	}
	c.record.Update(func(line *audit.Line) {
		line.Approval = &audit.Approval{Mode: mode, Granted: err == nil, Allow: p.grants}
	})
	return err
}

// canEscalate reports whether a person could be asked for a mode wider than this one.
func (c *invocation) canEscalate(mode policy.Mode) bool {
	return c.Approve != nil && c.session.config.Policy.Lower(policy.DangerFullAccess).Wider(mode)
}
