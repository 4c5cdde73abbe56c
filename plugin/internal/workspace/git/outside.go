package git

import (
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
)

// mountGitDir returns the workspace's git folder, or where git init would put
// it. If that is outside and points back to the workspace, it is mounted. For a
// linked worktree, what is mounted is the shared folder that holds it.
func (in *inspector) mountGitDir(workspace string) (gitDir, shared string) {
	dotGit := join(workspace, ".git")
	file := place{path: dotGit, info: in.lstat(dotGit)}
	if !file.isFile() {
		if dir := in.resolve(dotGit); dir.isDir() && in.roots.hold(dir.path) {
			return dir.path, ""
		}
		return dotGit, ""
	}
	dir := in.resolve(in.pointer(file, workspace, "gitdir: "))
	if !dir.isDir() {
		return dotGit, ""
	}
	if in.roots.hold(dir.path) {
		return dir.path, ""
	}

	// The shared folder follows from the structure, whatever commondir says.
	mount, back := dir.path, place{}
	if parent := filepath.Dir(dir.path); filepath.Base(parent) == "worktrees" && in.evidence(dir.path, "gitdir").isFile() {
		shared = filepath.Dir(parent)
		mount, back = shared, in.backPointer(dir.path, in.evidence(dir.path, "gitdir"))
	} else {
		back = in.coreWorktree(dir.path)
	}
	if back.path != workspace || back.steered || !in.isGitDir(mount) {
		return dotGit, ""
	}
	in.roots = append(in.roots, mount)
	in.outside = append(in.outside, backend.Mount{Path: mount, Access: backend.ReadWrite})
	return dir.path, shared
}

// evidence returns a file, with no link followed, unless a program can write it.
func (in *inspector) evidence(dir, name string) place {
	path := join(dir, name)
	if in.roots.hold(path) {
		return place{}
	}
	return place{path: path, info: in.lstat(path)}
}

// coreWorktree returns the work tree that a submodule's git folder names. Like
// git, it takes no notice of includes here.
func (in *inspector) coreWorktree(dir string) place {
	for _, name := range []string{"config.worktree", "config"} {
		settings, _ := parse(in.read(in.evidence(dir, name)))
		if s, ok := last(settings, "core.worktree"); ok {
			return in.resolve(join(dir, s.value))
		}
	}
	return place{}
}

// protectShared leaves a linked worktree what all worktrees share, and its own
// folder. The shared folder cannot itself be read-only: git creates
// packed-refs.lock there whenever it deletes a ref.
func (in *inspector) protectShared(shared, own string) {
	in.gitDir(shared, "")
	for _, entry := range in.entries(in.resolve(shared)) {
		switch path := join(shared, entry.Name()); entry.Name() {
		case "objects", "refs", "logs", "reftable", "rr-cache", "lfs":
		case "HEAD", "index":
			in.protect(path)
		default:
			if entry.IsDir() {
				in.protectAround(path, own)
			}
		}
	}
}

// protectAround protects all of path but own and the writable roots.
func (in *inspector) protectAround(path, own string) {
	open := append(slices.Clone(in.roots), own)
	switch {
	case slices.Contains(open, path):
	case slices.ContainsFunc(open, func(root string) bool { return within(path, root) }):
		for _, entry := range in.entries(in.pin(path)) {
			if entry.IsDir() || entry.Type().IsRegular() {
				in.protectAround(join(path, entry.Name()), own)
			}
		}
	default:
		in.protect(path)
	}
}
