package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

const separator = string(filepath.Separator)

// roots lists places, each with all that lies below it.
type roots []string

// of returns the deepest root that holds path, or "".
func (r roots) of(path string) string { return hostpath.Deepest(r, path) }

func (r roots) hold(path string) bool { return r.of(path) != "" }

// anyWithin reports whether dir is a root, or is on the way to one.
func (r roots) anyWithin(dir string) bool {
	return slices.ContainsFunc(r, func(root string) bool { return hostpath.WithinAsWritten(dir, root) })
}

// join is filepath.Join without the cleaning, which is wrong for ".." after a link. An absolute name stands for itself.
func join(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(dir, separator) + separator + name
}

// namesIn returns the names that make up a path with no volume.
func namesIn(path string) []string {
	names := strings.Split(filepath.ToSlash(path), "/")
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." })
}
