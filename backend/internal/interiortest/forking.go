package interiortest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// Forking returns a Backend whose every sandbox is a fork, with no falling back to an ordinary one.
// It takes the guest, and any other command that ends with Python's -c and its source.
func Forking(b backend.Backend) backend.Backend {
	return forking{b.(backend.Forker)}
}

type forking struct{ backend.Forker }

func (f forking) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	if !spec.Forkable {
		spec = Forkable(spec)
	}
	template, err := f.Template(ctx, spec)
	if err != nil {
		return nil, err
	}
	process, err := template.Fork(ctx)
	return process, errors.Join(err, template.Close())
}

// Forkable makes a command that has Python's -c become a template before it runs its source.
func Forkable(spec backend.Spec) backend.Spec {
	spec.Argv, spec.Forkable = slices.Clone(spec.Argv), true
	source := &spec.Argv[slices.Index(spec.Argv, "-c")+1]
	*source = fmt.Sprintf("import os; exec(os.environ.pop(%q, ''), {'GUEST': 0})\n%s", protocol.TemplateEnv, *source)
	return spec
}
