package plugin

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/home"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

func (s *Session) homeOf(ctx context.Context, root string) home.Home {
	name := s.config.Home
	if s.config.ChooseHome != nil {
		name = s.config.ChooseHome(ctx)
	}
	return home.For(s.workspace.StateDir, root, name, fileowner.For(root))
}

// useHome returns the lasting home of a sandbox for view, or "" if it is to have an empty one. Only one mode has it, so
// that what a program leaves there never runs in a wider one.
func (s *Session) useHome(ctx context.Context, view workspace.View) (string, error) {
	if s.config.Home == "" || view.Mode != policy.WorkspaceWrite {
		return "", nil
	}
	h := s.homeOf(ctx, view.Root)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	err := h.Use()
	s.pruning.Do(func() { go home.Prune(s.workspace.StateDir) })
	return h.Path, err
}

// Home returns the folder that is programs' HOME in the session's workspace, and with reset empties it first.
func (s *Session) Home(ctx context.Context, reset bool) (string, error) {
	if s.config.Home == "" {
		return "", errors.New("this session keeps no home; set Config.Home")
	}
	h := s.homeOf(ctx, s.workspace.Root)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if reset {
		if err := h.Reset(); err != nil {
			return "", err
		}
	}
	return h.Path, h.Use()
}
