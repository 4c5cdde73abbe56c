package git

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// hookNames is from githooks(5).
const hookNames = `applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist
p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change
post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit
pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg proc-receive push-to-checkout
reference-transaction sendemail-validate update`

// workTree protects the repository of top, if top has a ".git". Whether git
// would accept it is not asked: a program can spoil HEAD, and mend it later.
func (in *inspector) workTree(top string) {
	dotGit := join(top, ".git")
	if in.lstat(dotGit) == nil {
		return
	}
	if in.roots.hold(top) && !in.isGitDir(top) {
		in.tops[top] = true
	}
	dir := in.pin(dotGit)
	if dir.info != nil && !dir.isDir() {
		dir = in.pin(in.pointer(in.protect(dotGit), top, "gitdir: "))
	}
	in.gitDir(dir.path, top)
}

// pointer returns the path that a file holds after prefix, or "".
func (in *inspector) pointer(file place, dir, prefix string) string {
	text, ok := strings.CutPrefix(in.read(file), prefix)
	if text = beforeNUL(strings.TrimRight(text, "\r\n")); !ok || text == "" {
		return ""
	}
	return join(dir, text)
}

// isGitDir recognises a git folder by what it holds. A config file, which no
// program can remove, does in place of HEAD, which it can.
func (in *inspector) isGitDir(dir string) bool {
	has := func(name string) bool { return in.lstat(join(dir, name)) != nil }
	return has("refs") && has("objects") && (has("HEAD") || has("config"))
}

// bare protects dir if it is a git folder, and keeps it recognisable.
func (in *inspector) bare(dir string) bool {
	if !in.isGitDir(dir) {
		return false
	}
	if filepath.Base(dir) != ".git" {
		in.pinOrProtect(join(dir, "objects"))
		in.pinOrProtect(join(dir, "refs"))
	}
	in.gitDir(dir, "")
	return true
}

func (in *inspector) pinOrProtect(path string) {
	if !in.pin(path).isDir() {
		in.protect(path)
	}
}

// gitDir protects a git folder whose work tree is top, or is unknown if top is "".
func (in *inspector) gitDir(dir, top string) {
	if dir == "" || in.seen[[2]string{dir, top}] || in.err != nil {
		return
	}
	in.seen[[2]string{dir, top}] = true

	common := dir
	file := in.protect(join(dir, "commondir"))
	if file.info != nil && in.roots.hold(dir) && filepath.Base(filepath.Dir(dir)) != "worktrees" {
		// The run that made it is still going, or was never swept.
		in.fail("%q redirects git to another config, and git makes no such file there; remove it before you run git", join(dir, "commondir"))
	}
	if path := in.pointer(file, dir, ""); path != "" {
		if common = in.pin(path).path; common == "" {
			return
		}
	}
	local := slices.Concat(in.readLocal(common, "config"), in.readLocal(dir, "config.worktree"))
	in.protectNamed(in.global, dir, top)
	in.protectNamed(local, dir, top)
	if s, ok := last(local, "core.worktree"); ok && common == dir {
		// A submodule's work tree may lie deeper than the scan goes.
		if tree := in.resolve(join(dir, s.value)); tree.isDir() {
			in.gitDir(dir, tree.path)
			in.workTree(tree.path)
		}
	}
	if top != "" {
		in.gitDir(dir, "")
		return
	}

	in.modules(join(dir, "modules"))
	if common != dir {
		if filepath.Base(common) == ".git" {
			in.workTree(filepath.Dir(common))
		}
		in.gitDir(common, "")
		return
	}
	hooks := join(dir, "hooks")
	if in.hooksDir(hooks, ""); in.absent[hooks] && in.isGitDir(dir) {
		in.hooks[hooks] = true
	}
	in.worktrees(join(dir, "worktrees"))
}

// protectNamed protects the programs that settings name. A relative path starts
// at the work tree, or during a push at the git folder.
func (in *inspector) protectNamed(settings []setting, gitDir, top string) {
	if !in.spend(len(settings) / 16) {
		return
	}
	dir := top
	if top == "" {
		dir = gitDir
	}
	for _, s := range settings {
		switch s.key {
		case "core.hookspath":
			path := in.expand(dir, s.value)
			in.hooksDir(path, dir)
			// Husky's hooks, in .husky/_, run their namesakes in .husky.
			if filepath.Base(path) == "_" {
				in.hooksDir(filepath.Dir(filepath.Clean(path)), dir)
			}
		case "core.fsmonitor":
			if words := strings.Fields(s.value); len(words) > 0 && strings.Contains(words[0], "/") {
				in.protect(in.expand(dir, words[0]))
			}
		case "init.templatedir":
			if path := in.expand("", s.value); path != "" {
				in.protect(join(path, "config"))
				in.hooksDir(join(path, "hooks"), "")
			}
		}
	}
}

// hooksDir protects a folder of hooks and whatever its links lead to. A folder
// that is there to be written in has its hooks protected one by one.
func (in *inspector) hooksDir(path, top string) {
	dir := in.pin(path)
	if dir.isDir() && (dir.path == top || slices.Contains(in.roots, dir.path)) {
		for name := range strings.FieldsSeq(hookNames) {
			in.protect(join(dir.path, name))
		}
		return
	}
	in.protect(dir.path)
	for _, entry := range in.entries(dir) {
		hook := join(dir.path, entry.Name())
		if entry.Type()&fs.ModeSymlink != 0 {
			in.protect(hook)
		} else if entry.IsDir() && strings.HasSuffix(hook, ".d") {
			in.hooksDir(hook, "")
		}
	}
}

// modules protects the git folders of submodules, whose names may have slashes.
func (in *inspector) modules(path string) {
	parent := in.resolve(path)
	if parent.isDir() {
		in.pin(path)
	}
	if in.seen[[2]string{"", parent.path}] {
		return
	}
	in.seen[[2]string{"", parent.path}] = true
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
	for _, entry := range in.entries(in.resolve(path)) {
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
