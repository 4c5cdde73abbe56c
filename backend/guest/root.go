package guest

import (
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/glovebox-sh/glovebox/backend/internal/procfs"
)

// A root is the path that leads to a sandbox's root folder from a guest outside it. It is empty for a guest inside.
type root string

// follow returns the guest's path for what a path of the sandbox leads to.
func (r root) follow(path string) string {
	if r == "" {
		return path
	}
	// The kernel would take an absolute link from the guest's root.
	joined, _ := securejoin.SecureJoin(string(r), path)
	return joined
}

// at is follow, but leaves a link at the end of the path alone.
func (r root) at(path string) string {
	if r == "" {
		return path
	}
	return r.follow(filepath.Dir(path)) + "/" + filepath.Base(path)
}

// processes returns the sandbox's list of them.
func (r root) processes() procfs.Table { return procfs.Table(r) }
