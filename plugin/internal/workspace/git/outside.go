package git

import (
	"path/filepath"
	"slices"
)

// mountGitDir returns the workspace's git folder, or where git init would put it. If that is outside and points back to
// the workspace, it is mounted. For a linked worktree, what is mounted is the shared folder that holds it.
//
// This is the one pointer that is followed out of the roots. Only a folder that is laid out as git's is asked whether
// it points back, and every answer but yes has the same result.
func (in *inspector) mountGitDir(workspace string) (gitDir, shared string) {
	dotGit := join(workspace, ".git")
	dir := in.resolve(dotGit)
	if file := in.at(dotGit); file.isFile() {
		if text := in.pointerText(file, pointerPrefix); text != "" {
			dir = in.resolve(filepath.Clean(join(workspace, text)))
		}
	}
	if !dir.isDir() {
		return dotGit, ""
	}
	if in.roots.hold(dir.path) {
		return dir.path, ""
	}

	// The shared folder follows from the structure, whatever commondir says.
	mount := dir.path
	var back place
	if parent := filepath.Dir(dir.path); filepath.Base(parent) == "worktrees" && in.isGitDir(filepath.Dir(parent)) {
		shared = filepath.Dir(parent)
		mount, back = shared, in.backPointer(dir.path, in.trustedFile(dir.path, "gitdir"))
	} else if in.isGitDir(dir.path) {
		back = in.coreWorktree(dir.path)
	}
	if back.path != workspace || back.redirectable {
		return dotGit, ""
	}
	in.roots = append(in.roots, mount)
	in.Outside = mount
	return dir.path, shared
}

// trustedFile returns a file, with no link followed, unless a program can write it.
func (in *inspector) trustedFile(dir, name string) place {
	path := join(dir, name)
	if in.roots.hold(path) {
		return place{}
	}
	return in.at(path)
}

// coreWorktree returns the work tree that a submodule's git folder names. Like git, it ignores includes here.
func (in *inspector) coreWorktree(dir string) place {
	for _, name := range []string{"config.worktree", "config"} {
		text, _ := in.read(in.trustedFile(dir, name))
		settings, _ := parse(text)
		if s, ok := last(settings, "core.worktree"); ok {
			return in.resolve(join(dir, s.value))
		}
	}
	return place{}
}

// protectShared leaves a linked worktree what all worktrees share, and its own folder. The shared folder cannot itself
// be read-only: git creates packed-refs.lock there whenever it deletes a ref.
func (in *inspector) protectShared(shared, own string) {
	in.gitDir(shared, "")
	for _, path := range in.entries(in.resolve(shared)) {
		switch filepath.Base(path) {
		case "objects", "refs", "logs", "reftable", "rr-cache", "lfs":
		case "hooks", "worktrees": // These have rules of their own.
		case "HEAD", "index":
			in.protect(path)
		default:
			if in.at(path).isDir() {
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
	case open.anyWithin(path):
		for _, entry := range in.entries(in.pin(path)) {
			if in.at(entry).isDir() || in.at(entry).isFile() {
				in.protectAround(entry, own)
			}
		}
	default:
		in.protect(path)
	}
}
