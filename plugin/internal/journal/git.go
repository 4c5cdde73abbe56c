package journal

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// gitPath returns the parts of a path that follow .git.
func gitPath(path string) (parts []string, inGit bool) {
	_, rest, inGit := strings.Cut(filepath.ToSlash(path), "/.git/")
	if !inGit {
		return nil, false
	}
	return strings.Split(rest, "/"), true
}

// isIndex reports whether a path is that of git's index.
func isIndex(path string) bool {
	_, inGit := gitPath(path)
	return inGit && filepath.Base(path) == "index"
}

// touchedHistory reports whether the run moved a branch, tag or HEAD, or removed objects.
func (r Run) touchedHistory() bool {
	return slices.ContainsFunc(r.Entries, func(e *entry) bool {
		parts, inGit := gitPath(string(e.Path))
		if !inGit || !e.changed() || e.Before.Type != file && e.After.Type != file {
			return false
		}
		last := parts[len(parts)-1]
		return last == "HEAD" || last == "packed-refs" || slices.Contains(parts, "refs") ||
			slices.Contains(parts, "reftable") || slices.Contains(parts, "objects") && e.Before.Type == file
	})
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
		if paths = append(paths, p.laterWork(n, join(path, base), false)...); n.isLaterWork(p.started.UnixNano()) &&
			n.Type != folder {
			paths = append(paths, join(path, base))
		}
	}
	return paths
}
