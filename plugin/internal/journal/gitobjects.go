package journal

import (
	"path/filepath"
	"regexp"
	"slices"
	"sync"
)

// objectsPattern finds the folder of the repository, or of the submodule, whose objects a path is among.
// Those of Git LFS count too.
var objectsPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*?\.git(?:/modules/.+?)?)(?:/lfs)?/objects/(?:[0-9a-f]{2}|pack|info)(?:/|$)`)
})

// repositoryOf returns the git folder from whose objects a step would remove one, or "".
func repositoryOf(s step) string {
	if s.Before.Type != absent {
		return ""
	}
	if found := objectsPattern().FindStringSubmatch(filepath.ToSlash(string(s.Path))); found != nil {
		return filepath.FromSlash(found[1])
	}
	return ""
}

// checkObjects keeps the objects that the run added to a repository in which there is later work. A new tag or branch
// changes none of the run's paths, and yet the repository is corrupt without the objects that it names.
func (p *plan) checkObjects(t *tree) {
	going, later := map[string]step{}, map[string][]string{}
	for _, s := range p.steps {
		going[string(s.Path)] = s
	}
	for _, e := range p.retimes {
		going[string(e.Path)] = step{entry: e}
	}
	p.steps = slices.DeleteFunc(p.steps, func(s step) bool {
		repository := repositoryOf(s)
		if _, known := later[repository]; repository != "" && !known {
			later[repository] = p.laterWork(t, repository, going)
		}
		return len(later[repository]) > 0
	})
	for repository, paths := range later {
		if head, goes := going[filepath.Join(repository, "HEAD")]; goes && head.Before.Type == absent {
			p.conflicts = append(p.conflicts, paths...) // The whole repository is to go.
		} else if len(paths) > 0 {
			p.keptObjects = append(p.keptObjects, repository)
		}
	}
}

// laterWork lists the files of a git folder that could name an object, were written after the run began, and stay.
func (p *plan) laterWork(t *tree, repository string, going map[string]step) (paths []string) {
	_ = t.walk(repository, func(path string) bool {
		isStore := slices.Contains([]string{"objects", "modules", "lfs"}, filepath.Base(path))
		if isStore && filepath.Dir(path) == repository || !p.index.Around(p.files, path).CheckWrite(path).Allowed {
			return false
		}
		present := t.stat(path)
		if _, goes := going[path]; !goes && present.Type != folder && present.Modified > p.run.Started.UnixNano() {
			paths = append(paths, path)
		}
		return present.Type == folder
	})
	return paths
}
