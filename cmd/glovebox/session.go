package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/plugin"
)

// sessionConfig returns the config of a session, with its backends.
func sessionConfig(s *config.Settings) (plugin.Config, error) {
	c, err := s.Plugin()
	c.Private = append(c.Private, engine.Sockets()...)
	c.Backend = newBackend(s.Backend, s)
	if mayUseHost(s) {
		c.Home = separateHostHome(c.Home, c.Backend, s)
		c.Unconfined = native.Unconfined(native.Options{Python: s.Python, StateDir: s.StateDir})
	}
	return c, err
}

// oneShotSession returns a session for a single call.
func oneShotSession(s *config.Settings) (*plugin.Session, error) {
	s.OneShot = true
	c, err := sessionConfig(s)
	if err != nil {
		return nil, err
	}
	c.Preload = nil // With no spare, importing ahead would only add to the wait.
	c.Tools, c.HostZone = nil, true
	return plugin.New(c)
}

// stateSession returns a session that runs no program, and so need not ask the user's tools for their registries.
func stateSession(s *config.Settings) (*plugin.Session, error) {
	s.AllowNet, s.Undo, s.KeepHome, s.NoHints = nil, true, true, true
	return oneShotSession(s)
}

// pooledSession returns a session for many calls, and the function that ends it. With oneUser, the calls are one
// person's work: each can read the outputs of the others, and has the host's time zone.
func pooledSession(s *config.Settings, oneUser bool) (*plugin.Session, func(), error) {
	if s.Timeout.None() {
		return nil, nil, config.ErrNoTimeout
	}
	c, err := sessionConfig(s)
	if err != nil {
		return nil, nil, err
	}
	if s.FullEnforcement { // Or else each call would be refused in turn.
		if _, err := runTrial(context.Background(), s, c.Backend, backend.Info{}); err != nil {
			return nil, nil, err
		}
	}
	ignoreSuspend()
	pool := backend.NewPool(c.Backend, backend.PoolOptions{Size: s.Pool, Fork: s.Fork})
	c.Backend, c.ShareOutputs, c.HostZone = pool, oneUser, oneUser
	if !oneUser {
		c.Home, c.Apart = nil, true
	}
	session, err := plugin.New(c)
	if err != nil {
		return nil, nil, err
	}
	return session, func() {
		_ = session.Close()
		_ = pool.Close()
	}, nil
}

// A commandFunc is the work of a command, once its settings are loaded.
type commandFunc func(cmd *cobra.Command, s *config.Settings, args []string) error

// withSettings makes a command's RunE.
func withSettings(flags *config.Flags, run commandFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := flags.Load()
		if err != nil {
			return err
		}
		return run(cmd, s, args)
	}
}

// inWorkspace is withSettings for a command that shows programs the workspace.
func inWorkspace(flags *config.Flags, run commandFunc) func(*cobra.Command, []string) error {
	return withSettings(flags, func(cmd *cobra.Command, s *config.Settings, args []string) error {
		if err := s.CheckWorkspace(); err != nil {
			return err
		}
		return run(cmd, s, args)
	})
}
