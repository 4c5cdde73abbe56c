package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/ports"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// A server is a running program, as other runs see it.
type server struct{ *client.Sandbox }

func (s server) Dial(ctx context.Context, port uint16) gate.Conn {
	if conn, err := s.Sandbox.Dial(ctx, port); err == nil {
		return conn
	}
	return nil
}

// runIn describes a run in view, with all that it may do beyond its mode.
func (l *Launcher) runIn(view workspace.View, id string) ports.Run {
	reach := ports.Reach{Mode: view.Mode}
	grant := func(flag string, value any) { reach.Grants = append(reach.Grants, fmt.Sprint(flag, " ", value)) }
	files, network := view.Files(), Network(l.config.Policy).ForPrograms()
	for _, path := range slices.Concat(files.Read, files.Write) {
		if path != view.Root && !view.IsOwn(path) {
			grant("--read", path)
		}
	}
	for _, path := range files.Write {
		if files.Mode == policy.WorkspaceWrite {
			grant("--write", path)
		}
	}
	for _, rule := range network.Allow {
		grant("--allow-net", rule)
	}
	if network.Public == policy.PublicAll {
		grant("--public-net", network.Public)
	}
	for _, name := range l.config.SecretNames {
		grant("the secret", name)
	}
	for _, path := range files.Hidden {
		reach.Limits = append(reach.Limits, "--hide "+path)
	}
	for _, rule := range network.Deny {
		reach.Limits = append(reach.Limits, "--deny-net "+rule.String())
	}
	return ports.Run{ID: id, Workspace: view.Root, Reach: reach}
}

// WithRuns returns a context in which a gate leads localhost to the runs that a program could reach. view is called
// only for a connection to localhost.
func (l *Launcher) WithRuns(ctx context.Context, view func() (workspace.View, error)) context.Context {
	if l.config.Apart {
		return ctx
	}
	return gate.WithRuns(ctx, func(ctx context.Context, port uint16) (*gate.Run, error) {
		v, err := view()
		if err != nil {
			return nil, nil //nolint:nilerr,nilnil // With no workspace there are no runs, and the rules decide.
		}
		return l.find(ctx, l.runIn(v, ""), port, func(string) {})
	})
}

func (n *network) withRuns(ctx context.Context) context.Context {
	if n.run == nil {
		return ctx
	}
	return gate.WithRuns(ctx, func(ctx context.Context, port uint16) (*gate.Run, error) {
		return n.launcher.find(ctx, *n.run, port, func(id string) { n.reached.Store(port, id) })
	})
}

// find is a [gate.Runs] for caller. reached is told the id of a run that has taken a connection.
func (l *Launcher) find(ctx context.Context, caller ports.Run, port uint16, reached func(string)) (*gate.Run, error) {
	found, err := l.config.Runs.Find(ctx, caller, port)
	if found == nil {
		return nil, err
	}
	return &gate.Run{ID: found.ID, Dial: func() gate.Conn {
		conn := found.Dial(ctx, port)
		if conn != nil {
			reached(found.ID)
		}
		return conn
	}}, nil
}

// noteReached names the runs that the program has reached. That it was refused while it waited for one to listen is no
// denial, as it is none for a server of its own.
func (s *Sandbox) noteReached(exit *Exit) {
	const most = 5
	var notes []string
	for port, id := range s.reached.Range {
		notes = append(notes, fmt.Sprintf("sandbox: localhost:%d was run %s", port, id))
		exit.OwnPorts = append(exit.OwnPorts, port.(uint16))
	}
	s.reached.Clear()
	slices.Sort(notes)
	exit.Notes = append(exit.Notes, notes[:min(len(notes), most)]...)
}

// publish opens the operator's ports for a workspace, when its first program runs.
func (l *Launcher) publish(workspace string) {
	if _, done := l.published.LoadOrStore(workspace, true); !done {
		for host, inside := range l.config.Publish {
			l.config.Runs.Publish(l.ctx, workspace, host, inside)
		}
	}
}
