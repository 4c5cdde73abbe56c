package plugin

import "path/filepath"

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
