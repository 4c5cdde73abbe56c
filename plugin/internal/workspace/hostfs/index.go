package hostfs

import (
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// An Index makes a policy quick to ask about thousands of paths, though it may hide or protect thousands itself.
type Index struct{ hidden, protected hostpath.Set }

// NewIndex indexes the paths that files hides and protects.
func NewIndex(files policy.Files) Index {
	return Index{hostpath.NewSet(files.Hidden), hostpath.NewSet(files.Protected)}
}

// Around returns files, whose Index this must be, without the rules that cannot concern path.
func (x Index) Around(files policy.Files, path string) policy.Files {
	files.Hidden, files.Protected = x.hidden.Holders(path), x.protected.Holders(path)
	return files
}
