package git

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A Survey has what git would obey or follow. It serves where no change can be seen as it is made, so that one from
// before a run has to be compared with one from after.
type Survey struct {
	// files has git's own files, and the links and files that are in the way of its references.
	files      map[string]surveyed
	references map[reference]bool
}

type surveyed struct {
	kind fs.FileMode
	// text is a link's target, or what one of git's files holds. isRead says that the latter could be had.
	text   string
	isRead bool
}

// Has reports whether the Survey found git to obey or follow a path.
func (s Survey) Has(path string) bool {
	_, found := s.files[path]
	return found
}

// Survey looks at paths, which must include every link, and every path that MayHaveRole.
func (g *Guard) Survey(paths []string) Survey {
	in, files, r := g.inspector(), map[string]surveyed{}, referrers{}
	for _, path := range paths {
		in.steps = 0 // No file is left unread because others are large.
		file := in.at(path)
		isObeyed := file.info != nil && !strings.HasSuffix(path, AsideSuffix) && g.role(in, path).isObeyed(file)
		if isObeyed || file.isLink() && g.isGitsOwn(path) {
			text, isRead := in.read(file)
			if file.isLink() {
				text, _ = in.readlink(path)
			}
			if files[path] = (surveyed{file.info.Mode().Type(), text, isRead}); isReferrer(path) {
				r.read(g, in, path)
			}
		}
	}
	references := r.references()
	for ref := range references {
		way := ref.way()
		for _, step := range way {
			mode, _ := g.typeAt(plan{}, step)
			if _, done := files[step]; !done && ref.redirectedBy(mode, step, way) {
				text, _ := in.readlink(step)
				files[step] = surveyed{kind: mode.Type(), text: text}
			}
		}
	}
	return Survey{files, references}
}

// Refused returns the paths that have changed between two surveys in a way that Check would have refused.
func (g *Guard) Refused(before, after Survey) (paths []string) {
	kept, added := map[reference][]string{}, set{}
	for ref := range after.references {
		if before.references[ref] {
			kept[ref] = ref.way()
		} else if added[ref.file] = true; g.whyUnsafe(plan{}, ref) != "" {
			paths = append(paths, ref.file)
		}
	}
	// A later sandbox may have a guest that asks, and no sweep.
	if files := slices.Sorted(maps.Keys(added)); files != nil && g.memory.Remember(files) != nil {
		paths = append(paths, files...)
	}
	for path, now := range after.files {
		old, existed := before.files[path]
		if existed && old == now {
			continue
		}
		in := g.inspector()
		r, canJudge := g.role(in, path), now.isRead && (old.isRead || !existed)
		if r.kind != ordinary && (!canJudge || g.checkText(in, r, path, old.text, now.text) != nil) ||
			now.kind == fs.ModeSymlink && g.isGitsOwn(path) ||
			g.checkWays(plan{path: path, mode: now.kind}, kept) != nil {
			paths = append(paths, path)
		}
	}
	return paths
}
