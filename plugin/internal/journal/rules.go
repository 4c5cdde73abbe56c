package journal

import (
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// rules make a policy quick to ask about thousands of paths, though it may hide or protect thousands itself.
type rules struct {
	files             policy.Files
	hidden, protected hostpath.Set
}

// around returns the policy without the rules that cannot concern path.
func (r *rules) around(path string) policy.Files {
	if r.hidden == nil {
		r.hidden, r.protected = hostpath.NewSet(r.files.Hidden), hostpath.NewSet(r.files.Protected)
	}
	files := r.files
	files.Hidden, files.Protected = r.hidden.Holders(path), r.protected.Holders(path)
	return files
}
