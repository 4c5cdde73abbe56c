package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/policy"
)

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
			path := in.expand(s, dir, s.value)
			in.hooksDir(path, dir)
			// Husky's hooks, in .husky/_, run their namesakes in .husky.
			if filepath.Base(path) == "_" && (!in.nested || in.resolve(path).isDir()) {
				in.hooksDir(filepath.Dir(filepath.Clean(path)), dir)
			}
		case unreadKey:
			in.protectUsualHooks(top)
		case "core.fsmonitor":
			if words := strings.Fields(s.value); len(words) > 0 && strings.Contains(words[0], "/") {
				in.protect(in.expand(s, dir, words[0]))
			}
		case "init.templatedir":
			if path := in.expand(s, "", s.value); path != "" {
				in.protect(join(path, "config"))
				in.hooksDir(join(path, "hooks"), "")
			}
		}
	}
}

// protectUsualHooks stands in for config that could not be read, and that may name a folder of hooks in top.
func (in *inspector) protectUsualHooks(top string) {
	if !in.roots.hold(top) {
		return
	}
	for _, name := range []string{".husky", ".githooks"} {
		if path := join(top, name); in.exists(path) {
			in.hooksDir(path, top)
		}
	}
}

// hooksDir protects a folder of hooks and whatever its links lead to. A folder
// that is there to be written in has its hooks protected one by one.
func (in *inspector) hooksDir(path, top string) {
	dir := in.pin(path)
	if dir.isDir() && (dir.path == top || slices.Contains(in.roots, dir.path)) {
		for name := range slices.Values(policy.GitHooks()) {
			in.protect(join(dir.path, name))
		}
		return
	}
	in.protectLinked(in.protect(dir.path))
}

// protectLinked protects what the links in a folder of hooks lead to.
func (in *inspector) protectLinked(dir place) {
	for _, hook := range slices.DeleteFunc(in.entries(dir), isSample) {
		if in.at(hook).isLink() {
			in.protect(hook)
		} else if strings.HasSuffix(hook, ".d") {
			in.protectLinked(in.at(hook))
		}
	}
}

func isSample(path string) bool { return strings.HasSuffix(path, ".sample") }
