package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// Hidden says which of paths would be kept from a program that had been given the whole disk to read. root and shared
// are as in a [Site].
func (w *Workspace) Hidden(root string, shared, paths []string) ([]bool, error) {
	root, err := realFolder(cmp.Or(root, w.Root))
	if err != nil {
		return nil, fmt.Errorf("the workspace %w", err)
	}
	files := policy.Files{Mode: policy.ReadOnly, Read: slices.Concat([]string{root}, w.read, w.write, shared)}
	for _, path := range paths {
		if disk := filepath.VolumeName(path) + string(filepath.Separator); !slices.Contains(files.Read, disk) {
			files.Read = append(files.Read, disk)
		}
	}
	files.Private = w.privatePaths()
	hiding, err := hide(files, root, w.hide)
	if err != nil {
		return nil, err
	}
	files.Hidden = hiding.hidden

	hidden := make([]bool, len(paths))
	for i, path := range paths {
		resolved, err := hostfs.Resolve(files, path)
		if err != nil {
			resolved = path
		}
		hidden[i] = errors.As(err, new(*policy.Denial)) || !files.CheckRead(resolved).Allowed
	}
	return hidden, nil
}
