package git

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// workTree protects the repository of top, if top has a ".git". Whether git would accept it is not asked: a program can
// spoil HEAD, and mend it later.
func (in *inspector) workTree(top string) {
	failedReads := in.failedReads
	dotGit := in.at(join(top, ".git"))
	if dotGit.info == nil && !in.isUnseen(dotGit.path) {
		return
	}
	dir := in.pin(dotGit.path)
	if dir.info != nil && !dir.isDir() {
		protect := in.protect
		if in.nested {
			protect = in.judge
		}
		dir = in.pin(in.pointer(protect(dotGit.path), top, pointerPrefix))
	}
	if in.nested && !dotGit.isDir() {
		// It could be made to lead to the workspace's own git folder, by a change that does not touch it.
		in.protectNamed(in.ownSettings, "", top)
	}
	if dir.path == "" {
		in.protectUsualHooks(top)
	}
	in.gitDir(dir.path, top)
	// What could not be read may name any file in the work tree.
	if in.failedReads > failedReads && (in.nested || in.locked != "") {
		in.freeze(top, "some of its git files cannot be read, and may name any file in it; check their modes and sizes")
	}
}

// pointer returns the path that a file holds after prefix, or "".
func (in *inspector) pointer(file place, dir, prefix string) string {
	return in.named(file.path, dir, in.pointerText(file, prefix))
}

func (in *inspector) pointerText(file place, prefix string) string {
	text, _ := in.read(file)
	return pathAfter(prefix, text)
}

// isGitDir recognises a git folder by what it holds. A config file, which no
// program can remove, does in place of HEAD, which it can.
func (in *inspector) isGitDir(dir string) bool {
	has := func(name string) bool { return in.exists(join(dir, name)) }
	return has("refs") && has("objects") && (has("HEAD") || has("config"))
}

// bare protects dir if it is a git folder.
func (in *inspector) bare(dir string) {
	if in.isGitDir(dir) {
		in.gitDir(dir, "")
	}
}

// gitDir protects a git folder whose work tree is top, or is unknown if top is "".
func (in *inspector) gitDir(dir, top string) {
	if dir == "" || in.visited[[2]string{dir, top}] || !in.spend(1) {
		return
	}
	in.visited[[2]string{dir, top}] = true
	if !in.nested {
		in.own[dir] = true
		in.anchor(dir)
		for _, name := range remoteFolders {
			in.judge(join(dir, name))
		}
	}

	common := in.commonDir(dir)
	local := slices.Concat(in.readLocal(common, "config"), in.readLocal(dir, "config.worktree"))
	if common != dir && !isWorktreeDir(dir) {
		// This applies again as soon as the stray commondir file is removed.
		local = slices.Concat(in.readLocal(dir, "config"), local)
	}
	in.protectNamed(in.global, dir, top)
	in.protectNamed(local, dir, top)
	if top != "" {
		in.WorkTrees[top] = dir
		in.gitDir(dir, "")
		return
	}

	// A submodule's work tree may lie deeper than the scan goes.
	if s, ok := last(local, "core.worktree"); ok {
		if tree := in.resolve(in.named(s.file, dir, s.value)); tree.isDir() {
			in.gitDir(dir, tree.path)
			in.workTree(tree.path)
		}
	}
	if common != dir {
		if filepath.Base(common) == ".git" {
			in.workTree(filepath.Dir(common))
		}
		if in.gitDir(common, ""); isWorktreeDir(dir) {
			return
		}
	}
	in.protectLinked(in.judge(join(dir, "hooks")))
}

// isWorktreeDir reports whether dir is where git keeps the state of a linked worktree.
func isWorktreeDir(dir string) bool { return filepath.Base(filepath.Dir(dir)) == "worktrees" }

// sharedDir returns the folder whose config a git folder has, going by its name.
func sharedDir(dir string) string {
	if isWorktreeDir(dir) {
		return filepath.Dir(filepath.Dir(dir))
	}
	return dir
}

// commonDir returns the folder that holds the config and hooks of a git folder: itself, unless it names another.
func (in *inspector) commonDir(dir string) string {
	path := join(dir, "commondir")
	file := in.judge(path)
	if !in.exists(path) {
		return dir
	}
	return cmp.Or(in.pin(in.pointer(file, dir, "")).path, dir)
}

// modules protects the git folders of submodules, whose names may have slashes.
func (in *inspector) modules(path string) {
	for _, dir := range in.entries(in.at(path)) {
		if in.at(join(dir, "config")).isFile() {
			in.gitDir(dir, "")
			dir = join(dir, "modules")
		}
		in.modules(dir)
	}
}

// worktrees protects the folders that git keeps for linked worktrees.
func (in *inspector) worktrees(path string) {
	for _, dir := range in.entries(in.at(path)) {
		if !in.at(dir).isDir() {
			continue
		}
		in.gitDir(dir, "")
		file := in.at(join(dir, "gitdir"))
		dotGit := filepath.Clean(join(dir, in.pointerText(file, "")))
		if top := in.backPointer(dir, file); top.isDir() {
			in.workTree(top.path)
		} else if in.influenced(dir) && !in.roots.hold(dotGit) && (in.home == "" || hostpath.Exists(dotGit)) {
			// From inside, this worktree looks deleted, and git would prune it.
			in.Protected.Hold(dir, policy.Protection{Why: "it belongs to a worktree that lies outside"})
		}
	}
}

// backPointer returns the work tree that a worktree's gitdir file names.
func (in *inspector) backPointer(dir string, file place) place {
	top, name := filepath.Split(in.pointer(file, dir, ""))
	if name != ".git" {
		return place{}
	}
	return in.resolve(top)
}
