package plugin

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/home"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// homeOf returns the lasting home of the workspace at root.
func (s *Session) homeOf(ctx context.Context, root string) (home.Home, error) {
	name := s.config.Home(ctx) // If ctx ends meanwhile, the name may be wrong.
	return home.For(s.workspace.StateDir, root, name, fileowner.For(root)), ctx.Err()
}

// useHome returns the lasting home of a sandbox for view, or "" if it is to have an empty one. Only one mode has it, so
// that what a program leaves there never runs in a wider one.
func (s *Session) useHome(ctx context.Context, view workspace.View) (string, error) {
	if s.config.Home == nil || view.Mode != policy.WorkspaceWrite {
		return "", nil
	}
	h, err := s.homeOf(ctx, view.Root)
	if err != nil {
		return "", err
	}
	err = h.Use()
	s.pruning.Do(func() { go home.Prune(s.workspace.StateDir) })
	return h.Path, err
}

// Home returns the folder that is programs' HOME in the session's workspace, and with reset empties it first.
func (s *Session) Home(ctx context.Context, reset bool) (string, error) {
	if s.config.Home == nil {
		return "", errors.New("this session keeps no home; set Config.Home")
	}
	h, err := s.homeOf(ctx, s.workspace.Root)
	if err == nil && reset {
		err = h.Reset()
	}
	if err != nil {
		return "", err
	}
	return h.Path, h.Use()
}
