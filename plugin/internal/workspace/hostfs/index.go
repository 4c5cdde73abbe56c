package hostfs

import (
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// An Index makes a policy quick to ask about thousands of paths, though it may hide thousands itself.
type Index struct{ hidden hostpath.Set }

// NewIndex indexes the paths that files hides.
func NewIndex(files policy.Files) Index {
	return Index{hostpath.NewSet(files.Hidden)}
}

// Around returns files, whose Index this must be, without the rules that cannot concern path.
func (x Index) Around(files policy.Files, path string) policy.Files {
	files.Hidden = x.hidden.Holders(path)
	return files
}
