package plugin

import (
	"errors"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// Refusals serves a host application whose own tools open files. For each absolute path it says why such a tool may
// not read it or, with writing, change it, or else "". What the operator hid, and glovebox's own files, are refused on
// the whole disk and in every mode. Short of danger-full-access, so are the files of the workspace whose secrets
// programs do not see, and those that the host obeys.
func (s *Session) Refusals(scope *Scope, paths []string, writing bool) ([]string, error) {
	// Results name spill files, figures and installed packages, so that the caller can read them.
	shared := []string{filepath.Dir(s.outputs.Dir), s.environments.CacheDir()}
	hidden, err := s.workspace.Hidden(scope.workspace(), shared, paths)
	if err != nil {
		return nil, err
	}
	reasons, err := s.protections(scope, paths, writing)
	for i := range reasons {
		if hidden[i] {
			reasons[i] = "it is hidden by glovebox's config; the user has put it out of bounds"
		}
	}
	return reasons, err
}

// protections is Refusals for the workspace's secrets and protected files.
func (s *Session) protections(scope *Scope, paths []string, writing bool) ([]string, error) {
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
