// Package git works out what a sandbox needs so that git works inside it, and which changes would make git unsafe to
// run on the host.
//
// It never runs git, and it takes all that lies in a writable root for a program's work. What is said there can only
// add protection, and is never followed out of the roots.
//
// An inspector finds repositories (search.go), and in each what its config has git run or obey (repo.go, config.go).
// It follows no path out of the roots (walk.go), and bounds its work (disk.go). A Guard decides on each change
// (guard.go), so that no folder at any depth becomes a git folder, or stays one, with a config or a hook that a program
// chose (folder.go, content.go), and no link comes to lie on a path that git follows (references.go, redirect.go).
package git

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	obeyedByGit = "git on the host runs or obeys it"
	tooMuch     = "git's files in it are too many or too large to check"
)

// Options says where to look. But for Home, its paths are absolute, clean and free of symbolic links.
type Options struct {
	Workspace string
	// Writable lists the other writable roots, which may be repositories too.
	Writable []string
	// Readable lists what the sandbox sees read-only. An enclosing repository among these needs no note.
	Readable []string
	// Unseen lists the hidden and private paths, which are never read.
	Unseen []string
	// Nested lists folders in the roots that may be repositories.
	Nested []string
	// Home is the user's home folder. If it is empty, the user's and the system's config and this process's
	// environment are all left unread.
	Home string
}

func (opts Options) roots() roots { return append(roots{opts.Workspace}, opts.Writable...) }

// A Layout is git's part of a sandbox. Its paths are absolute and free of symbolic links.
type Layout struct {
	// GitDir is the workspace's git folder, or where git init would put it.
	GitDir string
	// Outside is a git folder beyond the writable roots that git needs to write, or "".
	Outside string
	// Protected is what configs name, and what links among git's files lead to.
	Protected *policy.Protected
	// Judged lists the configs, hooks and remoteFolders of the git folders that were found. They need not exist.
	Judged []string
	// Configs lists the config files that exist in the roots.
	Configs []string
	// WorkTrees has the git folder of each work tree that was found.
	WorkTrees map[string]string
	// User is what a sandbox gets of the user's own settings.
	User User
	// Enclosing is a note for a workspace that is a subfolder of a repository which git cannot see from inside.
	Enclosing string

	// frozen has the folders in which nothing may change, each with the reason.
	frozen map[string]string
	// locked is a file or folder whose mode kept some of git's files from being read, or "". They may name any path.
	locked string
	// own has the git folders of the roots themselves, and ownSettings is what their configs say.
	own         set
	ownSettings []setting
	global      []setting
}

type set = map[string]bool

// An inspector holds the state of one look at the disk.
type inspector struct {
	Layout
	home  string
	roots roots // the writable places
	// unseen has the hidden paths, and unseenFiles serves to know them under another spelling.
	unseen      roots
	unseenFiles []fs.FileInfo

	stats       map[string]fs.FileInfo // nil for a path that does not exist
	configs     map[string][]setting   // repositories' own files, by path
	visited     map[[2]string]bool     // a git folder and its work tree
	steps       int
	failedReads int
	// nested says that the repositories being looked at are not the roots' own, so that they may be deleted.
	nested bool
}

func newInspector(opts Options) *inspector {
	in := &inspector{
		Layout: Layout{
			Protected: &policy.Protected{}, WorkTrees: map[string]string{}, frozen: map[string]string{}, own: set{},
		},
		home: opts.Home, roots: opts.roots(),
		stats: map[string]fs.FileInfo{}, configs: map[string][]setting{}, visited: map[[2]string]bool{},
	}
	for _, path := range opts.Unseen {
		if info, err := os.Lstat(path); err == nil {
			in.unseen, in.unseenFiles = append(in.unseen, path), append(in.unseenFiles, info)
		}
	}
	return in
}

// Inspect finds the repositories in and around the writable roots. It only reads, and never fails.
func Inspect(opts Options) Layout {
	in := newInspector(opts)

	// This comes first because it can add a writable root.
	var shared string
	in.GitDir, shared = in.mountGitDir(opts.Workspace)
	in.global = in.readGlobal(in.GitDir)
	in.User, in.Enclosing = in.user(), in.enclosing(opts)
	in.search(opts, shared)
	slices.Sort(in.Configs)
	in.Configs = slices.Compact(in.Configs)
	return in.Layout
}

// Paths lists all that is protected or judged, the roots' own repositories' first.
func (l Layout) Paths() []string {
	paths := slices.Concat(l.Protected.Paths(), slices.Sorted(maps.Keys(l.frozen)), l.Judged)
	isNested := func(path string) bool {
		return !l.own[filepath.Dir(path)] && l.Protected.Check(policy.Files{}, path, policy.Delete).Allowed
	}
	nested := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isNested(path) })
	return append(slices.DeleteFunc(paths, isNested), nested...)
}

// freeze makes path read-only as a whole.
func (in *inspector) freeze(path, why string) {
	if in.roots.hold(path) {
		in.frozen[path] = why
	}
}

// shown returns a path as a message may hold it.
func shown(path string) string { return inert.LineOf(path, 200) }
