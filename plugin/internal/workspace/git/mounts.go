package git

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// maxMounts bounds Pinned and Protected together, since every mount adds to the start of every call.
	maxMounts = 600
	// maxMountPath is the most bytes of a mount's path below its root. An engine puts a prefix of its own before it.
	maxMountPath = 1024

	closedReason = "its mode bars the search for git repositories; chmod u+rx on the host opens it"
)

// layout turns what was found into mounts that every backend can make, and not too many of them.
func (in *inspector) layout(gitDir string) Layout {
	l := Layout{roots: in.roots, found: slices.Collect(maps.Keys(in.protected)), expected: in.expected}
	in.makeMountable()
	in.makeFew(gitDir)

	l.Pinned, l.Protected = in.mounts()
	for _, dir := range slices.Concat(l.Pinned, in.roots) {
		if p := in.at(dir); p.isDir() && !closed(p.info) {
			in.expected[dir] = expectation{kind: searchable}
		}
	}
	for path, want := range in.expected {
		switch {
		case in.covered(path):
			delete(in.expected, path)
		case want.kind == absent || want.kind == absentOrHarmless:
			l.Absent = append(l.Absent, path)
			if in.hooks[path] {
				l.hooks = append(l.hooks, path)
			}
		}
	}
	slices.Sort(l.Absent)
	slices.Sort(in.notes)
	l.Notes = fewNotes(in.notes)
	return l
}

// mounts returns the fewest mount points that hold what is protected. The folders on the way are among them, because a
// folder that is no mount point can be renamed with all that it holds.
func (in *inspector) mounts() (pinned, protected []string) {
	readOnly, fixed := set{}, set{}
	for _, paths := range []set{in.protected, in.frozen, in.anchors} {
		for path := range paths {
			if in.covered(path) {
				continue
			}
			if in.protected[path] || in.frozen[path] {
				readOnly[path] = true
			} else {
				fixed[path] = true
			}
			for dir := range in.roots.above(path) {
				fixed[dir] = true
			}
		}
	}
	for _, root := range in.roots {
		delete(fixed, root)
	}
	return slices.Sorted(maps.Keys(fixed)), slices.Sorted(maps.Keys(readOnly))
}

// covered reports whether a read-only folder already keeps path from changing.
func (in *inspector) covered(path string) bool {
	for dir := range in.roots.above(path) {
		if in.protected[dir] || in.frozen[dir] {
			return true
		}
	}
	return false
}

// closed reports whether a folder's mode keeps its owner from searching it.
func closed(info fs.FileInfo) bool { return info.Mode()&0o500 != 0o500 }

// makeMountable protects a folder above each path that cannot be a mount point. Where that would be a whole root, the
// path is checked after the run instead.
func (in *inspector) makeMountable() {
	for _, paths := range []set{in.protected, in.anchors, in.frozen} {
		for _, path := range slices.Sorted(maps.Keys(paths)) {
			dir, why := in.obstacle(path)
			if dir == "" || in.covered(path) {
				continue
			}
			if in.influenced(dir) || why == closedReason || in.frozen[path] || !in.watchInstead(path) {
				in.freeze(dir, why)
				continue
			}
			delete(paths, path)
			in.note("some of git's files in %s are put right after the run instead of being read-only, because %s",
				shown(dir), why)
		}
	}
	maps.DeleteFunc(in.hooks, func(path string, _ bool) bool {
		dir, _ := in.obstacle(path)
		return dir != ""
	})
}

// obstacle returns the topmost folder below which path cannot be mounted, and why, or "".
func (in *inspector) obstacle(path string) (folder, why string) {
	root := in.roots.of(path)
	if p := in.at(path); p.info != nil && !p.isDir() && !p.isFile() && path != root {
		folder, why = filepath.Dir(path), "something in it that git would read is neither a file nor a folder"
	}
	for dir := range in.roots.above(path) {
		// Engines take mounts as JSON, which holds only UTF-8.
		if !utf8.ValidString(filepath.Base(path)) || len(path)-len(root) > maxMountPath {
			folder, why = dir, "a name in it is too long or not UTF-8, and cannot be mounted; rename it"
		}
		if p := in.at(dir); p.isDir() && closed(p.info) {
			folder, why = dir, closedReason
		}
		path = dir
	}
	return folder, why
}

// watchInstead has Sweep put path right, in place of a mount. It reports whether that can be done.
func (in *inspector) watchInstead(path string) bool {
	for dir := range in.roots.above(path) {
		in.expected[dir] = expectation{kind: searchable}
	}
	return !in.protected[path] || in.remember(in.at(path))
}

// remember notes what is at p, and reports whether it could be read.
func (in *inspector) remember(p place) bool {
	switch {
	case p.info == nil:
	case p.isFile():
		text, ok := in.read(p)
		if ok {
			in.expected[p.path] = expectation{kind: sameFile, text: text, mode: p.info.Mode()}
		}
		return ok
	case p.isDir():
		for name := range strings.FieldsSeq(hookNames) {
			in.expected[join(p.path, name)] = expectation{kind: absent}
		}
		for _, entry := range in.entries(p) {
			if !in.remember(in.at(join(p.path, entry.Name()))) {
				return false
			}
		}
		return in.spend(stepsPerCall) && !in.barred[p.path]
	case p.info.Mode()&fs.ModeSymlink != 0:
		in.expected[p.path] = expectation{kind: sameLink, text: in.readlink(p.path)}
	default:
		in.expected[p.path] = expectation{kind: sameFile, mode: p.info.Mode()}
	}
	return true
}

// makeFew trades precision for mounts until they are few enough, in the order that takes least from a program.
func (in *inspector) makeFew(gitDir string) {
	if len(in.mountPoints()) <= maxMounts {
		return
	}
	in.note("there are too many git repositories to protect one by one, so the git folders of submodules, other " +
		"worktrees and nested repositories are read-only; to commit in one, make it the workspace")
	for dir := range in.gitFolders {
		if in.influenced(dir) && !in.roots.lieIn(dir) && !within(dir, gitDir) && !in.isRootsOwn(dir) {
			if obstacle, _ := in.obstacle(dir); obstacle == "" {
				in.protected[dir] = true
			}
		}
	}
	if len(in.mountPoints()) <= maxMounts {
		return
	}
	for path := range in.pointers {
		if in.protected[path] && !in.isRootsOwn(path) && in.watchInstead(path) {
			delete(in.protected, path)
			for dir := range in.roots.above(path) {
				delete(in.anchors, dir)
			}
		}
	}
	in.freezeLargest(func(dir string) bool { return in.influenced(dir) && !in.influenced(filepath.Dir(dir)) })
	in.freezeLargest(func(dir string) bool { return !in.influenced(dir) })
}

// isRootsOwn reports whether path is the ".git" of a root.
func (in *inspector) isRootsOwn(path string) bool { return path == join(in.roots.of(path), ".git") }

// mountPoints returns all that will be mounted, the hooks folders that Prepare makes included.
func (in *inspector) mountPoints() []string {
	hooks := slices.DeleteFunc(slices.Collect(maps.Keys(in.hooks)), in.covered)
	return append(slices.Concat(in.mounts()), hooks...)
}

// freezeLargest freezes the eligible folders that hold the most mounts, for as long as there are too many.
func (in *inspector) freezeLargest(eligible func(dir string) bool) {
	all := in.mountPoints()
	held := map[string]int{}
	for _, path := range all {
		for dir := range in.roots.above(path) {
			if eligible(dir) {
				held[dir]++
			}
		}
	}
	largestFirst := func(a, b string) int { return cmp.Or(held[b]-held[a], strings.Compare(a, b)) }
	count := len(all)
	for _, dir := range slices.SortedFunc(maps.Keys(held), largestFirst) {
		if count > maxMounts {
			in.freeze(dir, "it holds too many of git's files to protect one by one")
			count -= held[dir]
		}
	}
}
