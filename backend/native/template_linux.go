package native

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

func (c *confined) Template(ctx context.Context, spec backend.Spec) (backend.Template, error) {
	if err := errors.Join(ctx.Err(), checkCommand(spec), checkUser(spec)); err != nil {
		return nil, inert.Error(err)
	}
	parent := c.parentCgroup()
	return fork.NewTemplate(ctx, spec, parent, func(layout *fork.Layout) (fork.Started, error) {
		s := c.prepare(ctx, layout.Spec, python.NewWorkspace(spec), layout)
		s.Stdin = layout.Stdin
		p, err := s.startNamespaced(ctx)
		if err != nil {
			return fork.Started{}, err
		}
		c.sweep()
		// Forks are modelled on an ordinary sandbox, down to the limits that its cgroup would enforce.
		h, _ := s.host()
		h.template, h.group = nil, parent.Make(spec.Limits)
		started := fork.Started{Process: p, Inside: forkInterior(spec, h), Info: namespacedInfo(spec, h)}
		if err := h.group.Remove(); err != nil {
			return fork.Started{}, p.Abandon(err)
		}
		return started, nil
	})
}

// forkInterior reads what a fork has to make off the layout of an ordinary sandbox.
func forkInterior(spec backend.Spec, h host) stage.Interior {
	// A fork has mounts where an ordinary sandbox has links.
	mounts := links.Mounts(spec)
	spec.Links = nil
	root := layout(spec, h)
	root.addMounts(relocated(mounts, h))
	isSystem := func(path string) bool {
		return slices.ContainsFunc(h.system, func(f file) bool { return f.path == path }) &&
			!slices.ContainsFunc(mounts, func(m links.Mount) bool { return m.Path == path })
	}
	inside := stage.Interior{Scratch: map[string]string{}, Terminals: root["/dev/pts"].Data, Mask: unreadable}
	for _, path := range slices.Sorted(maps.Keys(root)) {
		switch n := root[path]; {
		case n.isScratch():
			inside.Scratch[path] = n.Data
		case root.above(path).isScratch() && isSystem(path):
			inside.Kept = append(inside.Kept, path)
		case !strings.HasPrefix(path, "/proc/"):
		case n.Source == path:
			inside.ReadOnly = append(inside.ReadOnly, path)
		default:
			inside.Masked = append(inside.Masked, path)
		}
	}
	if h.limitsByRlimit(spec) {
		inside.Processes = spec.Limits.Pids
	}
	if h.landlock >= landlockRename {
		inside.Landlock = root.landlockRules(h.landlock)
	}
	return inside
}

// relocated describes mounts whose paths need not be those of their sources.
func relocated(mounts []links.Mount, h host) []mount {
	var all []mount
	for _, m := range mounts {
		all = append(all, mount{file{path: m.Path, dir: h.isDir[m.Source]}, m.Source, m.Access})
	}
	return all
}
