package git

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
)

// The search for nested repositories runs before every call, so it is bounded.
const (
	scanDepth   = 2
	scanFolders = 256 // below each root
	scanEntries = 512 // in each folder
)

// search protects every repository that it finds. The roots' own come first, so that nested ones cannot use up their
// share of the work. gitDir and shared are what mountGitDir returned.
func (in *inspector) search(named roots, gitDir, shared string) {
	in.protectNamed(in.global, "", "")
	for i, root := range in.roots {
		in.orFreeze(root, func() {
			if i == len(named) { // the git folder that was mounted from outside
				in.gitDir(gitDir, named[0])
				in.protectShared(shared, gitDir)
			} else {
				in.around(root)
			}
		})
	}
	for _, root := range named {
		in.below(root)
	}
	for dir := range in.barred {
		in.freeze(dir, closedReason)
	}
}

// orFreeze calls protect, and makes all of dir read-only if that could not finish.
func (in *inspector) orFreeze(dir string, protect func()) {
	if protect(); !in.spend(0) {
		in.freeze(dir, "git's files in this workspace are too many or too large to check; "+
			"on the host, remove those that are not needed")
	}
}

// around protects the repository at root, and those that enclose it.
func (in *inspector) around(root string) {
	for dir := root; ; dir = filepath.Dir(dir) {
		in.workTree(dir)
		if filepath.Base(dir) == ".git" {
			in.gitDir(dir, "")
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	if in.at(root).isDir() {
		in.bare(root)
	}
}

// below protects the repositories that lie just below root.
func (in *inspector) below(root string) {
	level, left := []string{root}, scanFolders
	for range scanDepth {
		var next []string
		for _, parent := range level {
			if left == 0 {
				return
			}
			if parent != root && hasNoSubfolder(in.lstat(parent), in.lstat(filepath.Dir(parent))) {
				continue // Listing a large folder of data would make every call pay for it.
			}
			for _, entry := range in.list(parent, scanEntries) {
				if !entry.IsDir() || entry.Name() == ".git" || left == 0 {
					continue
				}
				left--
				if dir := join(parent, entry.Name()); in.nested(dir) {
					next = append(next, dir)
				}
			}
		}
		level = next
	}
}

// nested protects any repository at dir, and reports whether to look below it.
func (in *inspector) nested(dir string) bool {
	if in.isUnseen(dir) {
		return false
	}
	if in.mayHoldDotGit(dir) && in.lstat(join(dir, ".git")) != nil {
		in.orFreeze(dir, func() { in.workTree(dir) })
	}
	if strings.HasSuffix(dir, ".git") && in.isGitDir(dir) {
		in.orFreeze(dir, func() { in.bare(dir) })
		return false
	}
	return filepath.Base(dir) != "node_modules"
}

// mayHoldDotGit rules most folders out for less than it costs to open them.
func (in *inspector) mayHoldDotGit(dir string) bool {
	parent := in.folder(filepath.Dir(dir))
	if parent == nil {
		return false
	}
	_, err := parent.Lstat(join(filepath.Base(dir), ".git"))
	return !errors.Is(err, fs.ErrNotExist)
}

// enclosing returns the note for a workspace that lies in a repository which is out of the sandbox's sight.
func (in *inspector) enclosing(opts Options) string {
	if in.home == "" {
		return "" // A tenant is told nothing of the host.
	}
	for dir := opts.Workspace; ; dir = filepath.Dir(dir) {
		dotGit := join(dir, ".git")
		if in.lstat(dotGit) != nil || in.isUnseen(dotGit) {
			if in.roots.hold(dotGit) || roots(opts.Readable).hold(dotGit) || in.isUnseen(dotGit) {
				return ""
			}
			return "sandbox: git cannot see the repository at " + shown(dir) + ", because the workspace is only a " +
				"subfolder of it; to use git, make that folder the workspace (--workspace)"
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}
