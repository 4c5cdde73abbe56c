// Package git works out what a sandbox needs so that git works inside it, and what must stay unchanged so that git is
// still safe to run on the host.
//
// It never runs git, and it takes all that lies in a writable root for a program's work. What is said there can only
// add protection, and is never followed out of the roots. Nothing there makes a call fail: what cannot be understood
// becomes read-only, with a note.
//
// An inspector finds repositories (scan.go), and in each what git would run or obey (repo.go, config.go). It resolves
// every path itself (walk.go), through confined handles (disk.go). What exists becomes a mount (mounts.go). What no
// mount can hold is checked once the run has ended (guard.go, sweep.go).
package git

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/inert"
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
	// Home is the user's home folder. If it is empty, the user's and the system's config and this process's
	// environment are all left unread.
	Home string
	// ReadOnly skips the search for what to protect, since the run can write nothing.
	ReadOnly bool
}

func (opts Options) roots() roots { return append(roots{opts.Workspace}, opts.Writable...) }

// A Layout is git's part of a sandbox. Its paths are absolute, sorted and free of symbolic links, and none lies inside
// a Protected folder of the same root.
type Layout struct {
	// Outside is what git needs beyond the writable roots, with the access that it needs under workspace-write.
	Outside []backend.Mount
	// Pinned folders stay writable but must not be renamed or removed.
	Pinned []string
	// Protected files and folders stay read-only. As a last resort, a root is among them.
	Protected []string
	// Absent paths do not exist, and a program must not create them.
	Absent []string
	// Env holds NAME=value pairs for git inside the sandbox.
	Env []string
	// Notes are inert lines for the result, on what was protected in an unusual way, and why.
	Notes []string
	// Enclosing is a note for a workspace that is a subfolder of a repository which git cannot see from inside.
	Enclosing string

	roots    roots
	named    roots                     // those of the roots that Options named
	found    []string                  // what git runs or obeys, before any of it was folded into fewer mounts
	hooks    []string                  // missing hooks folders, which Prepare creates
	expected map[string]expectation    // what Sweep checks
	awaits   map[string][]*atomic.Bool // for a path that earlier runs must put right: whether each has been swept
}

type set = map[string]bool

// An inspector holds the state of one Inspect.
type inspector struct {
	*disk
	home    string
	global  []setting
	configs map[string][]setting // repositories' own files, by path
	visited map[[2]string]bool   // a git folder and its work tree

	protected set
	frozen    set // protected whole, because they could not be understood
	anchors   set // folders that must stay in place although nothing in them is protected
	hooks     set
	expected  map[string]expectation
	// These two are the first to give up their own mounts when there are too many.
	gitFolders, pointers set

	outside []backend.Mount
	notes   []string
}

// inspect works out a Layout. It keeps protecting inUse, which a run that is going on may have put out of sight.
func inspect(opts Options, inUse []string) Layout {
	named := opts.roots()
	in := &inspector{
		disk:    newDisk(slices.Clone(named), opts.Unseen),
		home:    opts.Home,
		configs: map[string][]setting{}, visited: map[[2]string]bool{}, expected: map[string]expectation{},
		protected: set{}, frozen: set{}, anchors: set{}, hooks: set{}, gitFolders: set{}, pointers: set{},
	}
	defer in.closeFolders()

	// This comes first because it can add a writable root.
	gitDir, shared := in.mountGitDir(opts.Workspace)
	in.global = in.readGlobal(gitDir)
	env := in.env(gitDir)

	var l Layout
	if !opts.ReadOnly {
		in.search(named, gitDir, shared)
		for _, path := range inUse {
			in.protectAgain(path)
		}
		l = in.layout(gitDir)
		l.named = named
	}
	slices.SortFunc(in.outside, func(a, b backend.Mount) int { return strings.Compare(a.Path, b.Path) })
	l.Outside, l.Env, l.Enclosing = in.outside, env, in.enclosing(opts)
	return l
}

// freeze makes path read-only as a whole, and says why.
func (in *inspector) freeze(path, why string) {
	if in.roots.hold(path) && !in.frozen[path] {
		in.frozen[path] = true
		in.note("%s is read-only, because %s", shown(path), why)
	}
}

func (in *inspector) note(format string, args ...any) {
	in.notes = append(in.notes, "sandbox: "+fmt.Sprintf(format, args...))
}

// shown returns a path as a message may hold it.
func shown(path string) string { return inert.LineOf(path, 200) }

// fewNotes returns the first few notes, and counts the rest.
func fewNotes(notes []string) []string {
	const most = 5
	notes = slices.Compact(notes)
	if len(notes) <= most {
		return notes
	}
	return append(notes[:most], fmt.Sprintf("sandbox: and %d more notes on git's protection", len(notes)-most))
}
