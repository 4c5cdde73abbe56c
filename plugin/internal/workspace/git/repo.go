package git

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// workTree protects the repository of top, if top has a ".git". Whether git would accept it is not asked: a program can
// spoil HEAD, and mend it later.
func (in *inspector) workTree(top string) {
	misses := in.misses
	dotGit := in.at(join(top, ".git"))
	if dotGit.info == nil && !in.isUnseen(dotGit.path) || in.isLeftover(dotGit) {
		return
	}
	// With .git/HEAD spoilt, git would take a work tree that looks like a git folder for one, and obey its config.
	if head := join(top, "HEAD"); in.roots.hold(top) && !in.isGitDir(top) && in.expected[head].kind == 0 {
		in.expected[head] = expectation{kind: noGitHead}
	}
	dir := in.pin(dotGit.path)
	if dir.info != nil && !dir.isDir() {
		file := in.protect(dotGit.path)
		in.pointers[file.path] = true
		dir = in.pin(in.pointer(file, top, "gitdir: "))
	}
	if dir.path == "" || in.barred[dir.path] {
		in.protectUsualHooks(top)
	}
	in.gitDir(dir.path, top)
	// What could not be read may name any file in the work tree. A root is spared, or one chmod would stop all work.
	if (in.misses > misses || in.barred[dir.path]) && in.influenced(top) {
		in.freeze(top, "some of its git files cannot be read; check their modes and sizes on the host")
	}
}

// isLeftover reports whether a ".git" is no repository and never was one, since no program can remove a repository's
// config or hooks. It is left for a program to clean up.
func (in *inspector) isLeftover(dotGit place) bool {
	if !dotGit.isDir() {
		return dotGit.info != nil && !dotGit.isFile() && dotGit.info.Mode()&fs.ModeSymlink == 0
	}
	has := in.has(dotGit.path)
	return !has("HEAD") && !has("config") && !has("hooks") && !in.barred[dotGit.path]
}

// has returns a test for whether dir holds a name.
func (in *inspector) has(dir string) func(name string) bool {
	return func(name string) bool { return in.lstat(join(dir, name)) != nil }
}

// pointer returns the path that a file holds after prefix, or "".
func (in *inspector) pointer(file place, dir, prefix string) string {
	return in.named(file.path, dir, in.pointerText(file, prefix))
}

func (in *inspector) pointerText(file place, prefix string) string {
	text, _ := in.read(file)
	if text, ok := strings.CutPrefix(text, prefix); ok {
		return beforeNUL(strings.TrimRight(text, "\r\n"))
	}
	return ""
}

// isGitDir recognises a git folder by what it holds. A config file, which no
// program can remove, does in place of HEAD, which it can.
func (in *inspector) isGitDir(dir string) bool {
	has := in.has(dir)
	return has("refs") && has("objects") && (has("HEAD") || has("config"))
}

// bare protects dir if it is a git folder, and keeps it recognisable.
func (in *inspector) bare(dir string) {
	if !in.isGitDir(dir) {
		return
	}
	in.gitDir(dir, "")
	if filepath.Base(dir) == ".git" {
		return
	}
	for _, name := range []string{"objects", "refs"} {
		if p := in.pin(join(dir, name)); p.isDir() {
			in.anchor(p.path)
		} else {
			in.protect(p.path)
		}
	}
}

// gitDir protects a git folder whose work tree is top, or is unknown if top is "".
func (in *inspector) gitDir(dir, top string) {
	if dir == "" || in.visited[[2]string{dir, top}] || !in.spend(1) {
		return
	}
	in.visited[[2]string{dir, top}] = true
	if in.at(dir).isDir() {
		in.gitFolders[dir] = true
		in.anchor(dir)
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
		in.gitDir(dir, "")
		return
	}

	// A submodule's work tree may lie deeper than the scan goes.
	if s, ok := last(local, "core.worktree"); ok {
		in.namedWorkTree(dir, in.resolve(in.named(s.file, dir, s.value)))
	}
	in.modules(join(dir, "modules"))
	if common != dir {
		if filepath.Base(common) == ".git" {
			in.workTree(filepath.Dir(common))
		}
		if in.gitDir(common, ""); isWorktreeDir(dir) {
			return
		}
	}
	hooks := join(dir, "hooks")
	if in.hooksDir(hooks, ""); in.expected[hooks].kind == absent && in.isGitDir(dir) {
		in.hooks[hooks] = true
	}
	in.worktrees(join(dir, "worktrees"))
}

// isWorktreeDir reports whether dir is where git keeps the state of a linked worktree.
func isWorktreeDir(dir string) bool { return filepath.Base(filepath.Dir(dir)) == "worktrees" }

// commonDir returns the folder that holds the config and hooks of a git folder: itself, unless it names another.
func (in *inspector) commonDir(dir string) string {
	path := join(dir, "commondir")
	file := in.protect(path)
	if in.lstat(path) == nil {
		return dir
	}
	common := in.pin(in.pointer(file, dir, "")).path
	if common == "" || !isWorktreeDir(dir) {
		const why = "its commondir file is not one that git would write; remove that on the host before you run git"
		if in.influenced(dir) {
			in.freeze(dir, why)
		}
	}
	return cmp.Or(common, dir)
}

// namedWorkTree protects the work tree that the git folder dir names.
func (in *inspector) namedWorkTree(dir string, tree place) {
	if tree.isDir() {
		in.gitDir(dir, tree.path)
		in.workTree(tree.path)
	}
	// Git would enter whatever repository took a submodule's place.
	if tree.path != "" && strings.Contains(dir, separator+"modules"+separator) {
		if dotGit := join(tree.path, ".git"); in.lstat(dotGit) == nil {
			in.protect(dotGit)
		}
	}
}

// modules protects the git folders of submodules, whose names may have slashes.
func (in *inspector) modules(path string) {
	parent := in.resolve(path)
	if !parent.isDir() {
		return
	}
	in.pin(path)
	if in.visited[[2]string{"", parent.path}] {
		return
	}
	in.visited[[2]string{"", parent.path}] = true
	in.gitFolders[parent.path] = true
	for _, entry := range in.entries(parent) {
		path := join(parent.path, entry.Name())
		dir := in.resolve(path)
		if !dir.isDir() {
			continue
		}
		in.pin(path)
		config := join(dir.path, "config")
		if in.resolve(config).isFile() {
			in.gitDir(dir.path, "")
			continue
		}
		// A config file here would hide the submodules below from the next run.
		if !in.resolve(config).isDir() {
			in.protect(config)
		}
		if entry.IsDir() {
			in.modules(dir.path)
		}
	}
}

// worktrees protects the folders that git keeps for linked worktrees.
func (in *inspector) worktrees(path string) {
	parent := in.resolve(path)
	for _, entry := range in.entries(parent) {
		in.gitFolders[parent.path] = true
		admin := join(path, entry.Name())
		if !in.resolve(admin).isDir() {
			continue
		}
		dir := in.pin(admin).path
		top := in.backPointer(dir, in.protect(join(dir, "gitdir")))
		in.gitDir(dir, "")
		if top.isDir() {
			in.workTree(top.path)
		}
		// From inside, this worktree looks deleted, and git would prune it.
		if !top.isDir() || !in.roots.hold(top.path) {
			in.protect(dir)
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
