package git

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxAge is how long a Guard relies on what it has read of configs, which the user may change during a run. For a
// file with a hook's name it always reads them again.
const maxAge = 250 * time.Millisecond

// A Guard decides on changes in the writable roots, one at a time.
type Guard struct {
	opts    Options
	files   policy.Files
	network policy.Network

	layout Layout
	read   time.Time
	// nested has, for each folder above a change, what the repository there protects. It is nil if there is none.
	nested map[string]*Layout
	memory Memory
	cached *known
	// undo is set while one is being checked.
	undo *undo
}

// NewGuard returns a Guard that starts from a Layout which Inspect returned at that time.
func NewGuard(opts Options, l Layout, at time.Time, files policy.Files, network policy.Network, memory Memory) *Guard {
	return &Guard{
		opts: opts, files: files, network: network, layout: l, read: at, nested: map[string]*Layout{}, memory: memory,
	}
}

// A Change is what one call does to one path.
type Change struct {
	Path   string
	Effect policy.Effect
	// Source is where what is brought is now, if it moves. Renames says that nothing takes its place.
	Source  string
	Renames bool
	// Link is the text of a new symbolic link.
	Link string
	// Attributes says that an Edit leaves the content alone, and Truncates that it discards all of it.
	Attributes, Truncates bool
}

// A Ruling says on what conditions a Change may be made.
type Ruling struct {
	// ByContent says that the file must never be the program's to write. What it would hold goes to CheckContent, and
	// the host installs a copy.
	ByContent bool
	// NewRepository says that git will obey a folder that it did not. The files in Reinstall were judged, and must
	// first be replaced by copies, since the program may still have them open.
	NewRepository bool
	Reinstall     []Content
	// Rewrite has the ".git" files that must first be given a text which a move leaves true.
	Rewrite []Content
}

// Content is what a file is to hold.
type Content struct {
	Path, Text string
	Mode       fs.FileMode
}

// Forget drops what the Guard has read, after a change to it.
func (g *Guard) Forget() { g.read = time.Time{} }

// Layout returns what was last read.
func (g *Guard) Layout() Layout { return g.layout }

// Check decides on a change. Its error is a *policy.Denial.
func (g *Guard) Check(c Change) (Ruling, error) {
	fresh := time.Since(g.read) > maxAge || slices.Contains(policy.GitHooks(), policy.Fold(filepath.Base(c.Path)))
	if fresh {
		g.layout, g.read, g.cached = Inspect(g.opts), time.Now(), nil
		clear(g.nested)
	}
	ruling, err := g.check(c)
	if err != nil && !fresh {
		// The repository that protected it may just have been removed.
		g.Forget()
		return g.Check(c)
	}
	if c.Effect == policy.MoveAway {
		maps.DeleteFunc(g.nested, func(dir string, _ *Layout) bool { return hostpath.Within(c.Path, dir) })
	}
	return ruling, err
}

func (g *Guard) check(c Change) (Ruling, error) {
	for top, l := range g.layoutsAbove(c.Path) {
		if err := g.checkLocked(l.locked); err != nil && !c.Attributes && c.Effect != policy.Delete {
			return Ruling{}, err
		}
		for dir, why := range l.frozen {
			// Modes stay free, so that what one program has locked the next can open.
			exempt := c.Attributes && (c.Path == l.locked || hostpath.IsFolder(c.Path)) ||
				c.Effect == policy.Delete && top != ""
			if hostpath.Within(dir, c.Path) && !exempt {
				return Ruling{}, deny(c.Path, shown(dir)+" is read-only, because "+why)
			}
		}
		verdict := l.Protected.Check(g.files, c.Path, c.Effect)
		if verdict.Allowed {
			continue
		}
		// Husky rewrites its own hooks unchanged, and a new worktree gets the hooks that the workspace has.
		if original := g.original(c.Path); original != "" && !c.Attributes && c.Effect <= policy.MakeFolder {
			if hostpath.IsFolder(original) == (c.Effect == policy.MakeFolder) {
				return Ruling{ByContent: c.Effect != policy.MakeFolder}, nil
			}
		}
		return Ruling{}, deny(c.Path, verdict.Reason)
	}
	ruling, err := g.checkFolder(c)
	// A commondir is judged by its content, and can also make a git folder of one that holds a config.
	if err == nil && (!ruling.ByContent || ruling.Reinstall != nil) {
		ruling.Rewrite, err = g.checkArrival(c, ruling.Reinstall)
	}
	return ruling, err
}

// checkLocked refuses a change while the mode of a file or folder hides what git's files say. locked may be "".
func (g *Guard) checkLocked(locked string) error {
	if locked == "" || g.undo != nil && g.undo.replaced[locked] {
		return nil
	}
	return deny(locked, "it cannot be read, and git's files there could send git on the host to any other file or "+
		"link; chmod u+rX opens it")
}

// layoutsAbove yields the roots' own Layout, and then that of each repository above path, with its folder.
func (g *Guard) layoutsAbove(path string) func(yield func(string, *Layout) bool) {
	return func(yield func(string, *Layout) bool) {
		if !yield("", &g.layout) {
			return
		}
		root := g.files.WritableRoot(path)
		for dir := filepath.Dir(path); root != "" && len(dir) > len(root); dir = filepath.Dir(dir) {
			l, known := g.nested[dir]
			if !known {
				l = g.inspectNested(dir)
				g.nested[dir] = l
			}
			if l != nil && !yield(dir, l) {
				return
			}
		}
	}
}

func (g *Guard) inspectNested(dir string) *Layout {
	if g.layout.own[dir] || hostpath.Missing(join(dir, ".git")) && hostpath.Missing(join(dir, "objects")) {
		return nil
	}
	in := g.inspector()
	in.workTree(dir)
	in.bare(dir)
	if !in.spend(0) {
		in.freeze(dir, tooMuch)
	}
	return &in.Layout
}

// inspector returns a new one, for a repository that is not a root's own.
func (g *Guard) inspector() *inspector {
	in := newInspector(g.opts)
	if g.layout.Outside != "" {
		in.roots = append(in.roots, g.layout.Outside)
	}
	in.nested, in.global, in.ownSettings = true, g.layout.global, g.layout.ownSettings
	for dir := range g.layout.own {
		in.visited[[2]string{dir, ""}] = true
	}
	return in
}

// original returns the protected file of the workspace that a protected path may be a copy of, or "".
func (g *Guard) original(path string) string {
	if filepath.Base(filepath.Dir(path)) == "_" && !hostpath.Missing(path) {
		return path
	}
	for top := range g.layoutsAbove(path) {
		if top == "" || !hostpath.Missing(path) && !isEmptyFile(path) {
			continue
		}
		original := g.opts.Workspace + path[len(top):]
		if !hostpath.Missing(original) && !g.layout.Protected.Check(policy.Files{}, original, policy.Edit).Allowed {
			return original
		}
	}
	return ""
}

// Concerns reports whether a change anywhere below dir could matter to git, other than to one of Names.
func (g *Guard) Concerns(dir string) bool {
	for _, l := range g.layoutsAbove(join(dir, "*")) {
		if len(l.frozen) > 0 || l.locked != "" || l.Protected.Concerns(dir) {
			return true
		}
	}
	k := g.known()
	if k.locked != "" || InRemoteFolder(join(dir, "*")) {
		return true
	}
	for ref, way := range k.ways {
		if ref.kind != toFolder && slices.Contains(way, dir) {
			return true
		}
	}
	return g.layout.own[dir] || hooksAbove(join(dir, "*")) != nil && g.roleOf(join(dir, "*")).kind != ordinary
}

func deny(path, reason string) error { return &policy.Denial{Path: path, Reason: reason} }

// isEmptyFile only chooses which check to make, so it may follow a link that a program has just swapped in.
func isEmptyFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}
