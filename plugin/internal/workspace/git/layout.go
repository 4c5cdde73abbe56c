// Package git works out what a sandbox needs so that git works inside it, and
// what must stay unchanged so that git is still safe to run on the host.
//
// It never runs git. What a writable place says can only add protection: it
// never adds a mount or a value in the environment.
package git

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
)

// maxMounts bounds Pinned and Protected together.
const maxMounts = 1000

// Options says where to look.
type Options struct {
	Workspace string
	// Writable lists the other writable roots, which may be repositories too.
	Writable []string
	// Home is the user's home folder. If it is empty, the user's and the
	// system's config and this process's environment are all left unread.
	Home string
	// Unseen lists the hidden and private paths, which are never read.
	Unseen []string
	// ReadOnly skips the search for what to protect, since the run can write nothing.
	ReadOnly bool
}

// A Layout is git's part of a sandbox. Its paths are absolute, sorted and free
// of symbolic links, and none lies inside a Protected folder of the same root.
type Layout struct {
	// Outside is what git needs beyond the writable roots, with the access
	// that it needs under workspace-write.
	Outside []backend.Mount
	// Pinned folders stay writable but must not be renamed or removed.
	Pinned []string
	// Protected files and folders stay read-only.
	Protected []string
	// Absent paths do not exist, and a program must not create them.
	Absent []string
	// Env holds NAME=value pairs for git inside the sandbox.
	Env []string
	// Notes are inert lines for the result, on what was made read-only because it could not be understood.
	Notes []string
	// Enclosing is a note for a workspace that is a subfolder of a repository which git cannot see from inside.
	Enclosing string

	roots roots
	links map[string]string // links that must not change, and their text
	hooks []string          // hooks folders that Prepare may create
	tops  []string          // work trees that must not turn into git folders
}

// An inspector holds the state of one Inspect. Its methods note the first
// failure in err and carry on as if the file were missing.
type inspector struct {
	home   string
	roots  roots
	global []setting
	err    error

	stats   map[string]fs.FileInfo // nil for a path that does not exist
	handles map[string]*os.Root
	configs map[string][]setting
	seen    map[[2]string]bool // a git folder and its work tree
	steps   int

	pinned, protected, absent, hooks, tops map[string]bool

	links   map[string]string
	outside []backend.Mount
}

// inspect finds the repositories in and around the writable roots. It only reads.
func inspect(opts Options) (Layout, error) {
	in := &inspector{
		home:  opts.Home,
		stats: map[string]fs.FileInfo{}, handles: map[string]*os.Root{},
		configs: map[string][]setting{}, seen: map[[2]string]bool{},
		pinned: map[string]bool{}, protected: map[string]bool{}, absent: map[string]bool{},
		hooks: map[string]bool{}, tops: map[string]bool{}, links: map[string]string{},
	}
	defer in.close()

	var named roots
	for _, path := range append([]string{opts.Workspace}, opts.Writable...) {
		abs, err := filepath.Abs(path)
		if err != nil {
			return Layout{}, err
		}
		root := in.resolve(abs)
		if root.info == nil {
			return Layout{}, fmt.Errorf("cannot look for git repositories in %q: it does not exist or cannot be entered", path)
		}
		named = append(named, root.path)
	}
	workspace := named[0]
	in.roots = slices.Clone(named)

	// This comes first because it can add a writable root.
	gitDir, shared := in.mountGitDir(workspace)
	in.global = in.readGlobal(gitDir)
	in.protectNamed(in.global, "", "")
	if shared != "" {
		in.protectShared(shared, gitDir)
	}
	for _, root := range named {
		in.scan(root)
	}
	env := in.env(gitDir)
	if in.err != nil {
		return Layout{}, in.err
	}
	return in.layout(env)
}

func (in *inspector) layout(env []string) (Layout, error) {
	list := func(set map[string]bool) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), in.covered)
	}
	maps.DeleteFunc(in.links, func(path, _ string) bool { return in.covered(path) })
	slices.SortFunc(in.outside, func(a, b backend.Mount) int { return strings.Compare(a.Path, b.Path) })
	l := Layout{
		Outside: slices.Compact(in.outside),
		Pinned: slices.DeleteFunc(list(in.pinned), func(path string) bool {
			return in.protected[path] || slices.Contains(in.roots, path)
		}),
		Protected: list(in.protected),
		Absent:    list(in.absent),
		Env:       env,
		roots:     in.roots,
		links:     in.links,
		hooks:     list(in.hooks),
		tops:      list(in.tops),
	}
	if n := len(l.Pinned) + len(l.Protected); n > maxMounts {
		return Layout{}, fmt.Errorf("protecting git's hooks and config would take %d mounts, and the limit is %d: %s", n, maxMounts, narrower)
	}
	return l, nil
}

const narrower = "choose a workspace that holds fewer repositories, submodules and worktrees"

// covered reports whether a protected folder already keeps path from changing.
func (in *inspector) covered(path string) bool {
	for !slices.Contains(in.roots, path) {
		parent := filepath.Dir(path)
		if parent == path {
			break
		}
		if path = parent; in.protected[path] {
			return true
		}
	}
	return false
}

func (in *inspector) fail(format string, args ...any) {
	if in.err == nil {
		in.err = fmt.Errorf("cannot protect git's hooks and config: "+format, args...)
	}
}

func (in *inspector) close() {
	for _, handle := range in.handles {
		_ = handle.Close()
	}
}
