package journal

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Some files mean something only together with others. Later work on those others is a conflict too, though the run
// never touched them.

// laterThan reports whether a node is someone's work from after a time, which the plan leaves as it is.
func (n *node) laterThan(time int64) bool {
	return n != nil && n.origin != "" && !n.rewritten() && !n.restored && n.Modified > time
}

// checkCompanions looks at what goes with a file that the plan replaces or removes.
func (p *plan) checkCompanions(n *node) {
	var companions []string
	path, since := cmp.Or(n.path, n.origin), p.started.UnixNano()
	// SQLite and DuckDB replay a log into whatever database they find beside it.
	for _, suffix := range []string{"-wal", "-journal", ".wal"} {
		companions = append(companions, path+suffix)
		if database, isLog := strings.CutSuffix(path, suffix); isLog {
			companions = append(companions, database)
		}
	}
	if since, restaged := p.restaged[path]; restaged {
		// With the index from before a commit, the next commit would revert that one.
		repository := filepath.Dir(path)
		companions = nil
		for _, relative := range []string{"HEAD", "logs/HEAD", "reftable/tables.list", p.branchOf(repository)} {
			companions = append(companions, filepath.Join(repository, relative))
		}
		p.checkUnchanged(companions, since)
		return
	}
	p.checkUnchanged(companions, since)
}

func (p *plan) checkUnchanged(paths []string, since int64) {
	for _, companion := range paths {
		if n := p.lookup(companion); n.laterThan(since) && n.Type == file && n.Size > 0 {
			p.conflicts = append(p.conflicts, companion)
		}
	}
}

// branchOf returns the name of the branch that a git folder has checked out, or "".
func (p *plan) branchOf(repository string) string {
	if head := p.lookup(filepath.Join(repository, "HEAD")); head != nil && head.Type == file {
		data, _ := p.read(head)
		branch, found := strings.CutPrefix(strings.TrimSpace(string(data)), "ref: ")
		if found && filepath.IsLocal(branch) {
			return branch
		}
	}
	return ""
}

// objectsPattern finds the folder of the repository, or of the submodule, whose objects a path is among.
// Those of Git LFS count too.
var objectsPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*?\.git(?:/modules/.+?)?)(?:/lfs)?/objects/(?:[0-9a-f]{2}|pack|info)(?:/|$)`)
})

// keepObjects keeps the objects that the runs added to a repository in which there is later work. A new tag or branch
// changes none of their paths, and yet the repository is corrupt without the objects that it names.
func (p *plan) keepObjects() {
	later := map[string][]string{}
	for _, n := range slices.Clone(p.found) {
		if !strings.Contains(n.origin, "objects") || n.home.children[filepath.Base(n.origin)] != nil {
			continue
		}
		found := objectsPattern().FindStringSubmatch(filepath.ToSlash(n.origin))
		if found == nil {
			continue
		}
		repository := filepath.FromSlash(found[1])
		if _, known := later[repository]; !known {
			later[repository] = p.laterWork(p.lookup(repository), repository, true)
		}
		for ; len(later[repository]) > 0 && n.parent == nil && n.home != nil; n = n.home {
			n.home.put(filepath.Base(n.origin), n)
		}
	}
	for repository, paths := range later {
		if len(paths) > 0 && p.lookup(filepath.Join(repository, "HEAD")) == nil {
			p.conflicts = append(p.conflicts, paths...) // The whole repository is to go.
		} else if len(paths) > 0 {
			p.keptObjects = append(p.keptObjects, repository)
		}
	}
}

// laterWork lists the files of a git folder that could name an object, were written after the runs began, and stay.
func (p *plan) laterWork(dir *node, path string, top bool) (paths []string) {
	if dir == nil || dir.Type != folder {
		return nil
	}
	names, _ := p.namesIn(dir)
	for _, base := range names {
		if top && slices.Contains([]string{"objects", "modules", "lfs", "hooks", "config"}, base) {
			continue
		}
		n := p.child(dir, base)
		if paths = append(paths, p.laterWork(n, join(path, base), false)...); n.laterThan(p.started.UnixNano()) &&
			n.Type != folder {
			paths = append(paths, join(path, base))
		}
	}
	return paths
}
