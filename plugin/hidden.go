package plugin

import (
	"errors"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// Hidden says for each absolute path whether the operator hid it, or it is glovebox's own. It is for a host application
// whose own tools open files, and so covers the whole disk and holds in every mode. scope may be nil.
func (s *Session) Hidden(scope *Scope, paths []string) ([]bool, error) {
	root := ""
	if scope != nil {
		root = scope.Workspace
	}
	// Results name spill files, figures and installed packages, so that the caller can read them.
	shared := []string{filepath.Dir(s.outputs.Dir), s.environments.CacheDir()}
	return s.workspace.Hidden(root, shared, paths)
}

// Protected says for each absolute path why such a tool may not read it or, with writing, change it, or else "". These
// are the files of the workspace whose secrets programs do not see, and those that the host obeys.
func (s *Session) Protected(scope *Scope, paths []string, writing bool) ([]string, error) {
	reasons := make([]string, len(paths))
	mode, _, err := s.mode(scope)
	if err != nil || mode == policy.DangerFullAccess {
		return reasons, err
	}
	view, err := s.view(scope, policy.WorkspaceWrite) // Whether the tool may write at all is for the application.
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		_, real, _ := hostpath.Trace(path)
		if view.HoldsSecret(real) {
			reasons[i] = "it holds a secret; a command can read it with the secret left out"
		} else if writing && view.CheckWrite(real).Allowed {
			_, err := view.CheckCreate(real)
			if denial, denied := errors.AsType[*policy.Denial](err); denied {
				reasons[i] = denial.Reason
			}
		}
	}
	return reasons, nil
}
