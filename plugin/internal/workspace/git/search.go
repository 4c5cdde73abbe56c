package git

import (
	"maps"
	"path/filepath"
	"slices"
)

// search protects every repository that it finds. The roots' own come first, so that nested ones cannot use up their
// share of the work. shared is what mountGitDir returned.
func (in *inspector) search(opts Options, shared string) {
	in.protectNamed(in.global, "", "")
	for _, root := range opts.roots() {
		in.rootAndEnclosing(root)
	}
	if in.Outside != "" {
		in.gitDir(in.GitDir, opts.Workspace)
		in.protectShared(shared, in.GitDir)
	}
	if !in.spend(0) {
		in.freeze(opts.Workspace, tooMuch)
	}
	for dir := range in.own {
		in.ownSettings = append(in.ownSettings, in.configs[join(dir, "config")]...)
	}
	// A Guard looks for these again above each path that changes. What only this search finds is what they name
	// outside their own work trees, and their secrets.
	in.nested = true
	for _, dir := range slices.Sorted(maps.Keys(in.own)) {
		in.modules(join(dir, "modules"))
		in.worktrees(join(dir, "worktrees"))
	}
	for _, dir := range opts.Nested {
		in.workTree(dir)
		in.bare(dir)
	}
}

// rootAndEnclosing protects the repository at root, and those that enclose it.
func (in *inspector) rootAndEnclosing(root string) {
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

// enclosing returns the note for a workspace that lies in a repository which is out of the sandbox's sight.
func (in *inspector) enclosing(opts Options) string {
	if in.home == "" {
		return "" // A tenant is told nothing of the host.
	}
	for dir := opts.Workspace; ; dir = filepath.Dir(dir) {
		dotGit := join(dir, ".git")
		isMounted := in.roots.hold(dotGit) || roots(opts.Readable).hold(dotGit)
		if in.isUnseen(dotGit) || isMounted && in.exists(dotGit) {
			return ""
		}
		// Git passes over a folder without a HEAD, such as the empty /tmp/.git that Codex's sandbox makes.
		if found := in.at(dotGit); found.isFile() || found.info != nil && in.exists(join(dotGit, "HEAD")) {
			return "sandbox: git cannot see the repository at " + shown(dir) + ", because the workspace is only a " +
				"subfolder of it; to use git, make that folder the workspace (--workspace)"
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}
