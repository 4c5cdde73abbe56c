package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// markers are the names by which git knows a git folder, whatever that is called, and configFiles are what it then
// obeys there.
var (
	markers     = []string{"HEAD", "objects", "refs", "worktrees", "commondir"}
	configFiles = []string{"config", "config.worktree", "commondir"}
	// remoteFolders are older ways to give a remote its URL, with a file for each.
	remoteFolders = []string{"remotes", "branches"}
)

// Names lists, in lower case, the names that can make a git folder or have a meaning in one.
func Names() []string {
	names := slices.Concat(markers, configFiles, remoteFolders, policy.GitHooks())
	names = append(names, ".git", "hooks", "alternates")
	return strings.Fields(strings.ToLower(strings.Join(names, " ")))
}

var names = Names()

// InRemoteFolder reports whether path could be a remote's file, whatever its own name is.
func InRemoteFolder(path string) bool {
	return slices.Contains(remoteFolders, policy.Fold(filepath.Base(filepath.Dir(path))))
}

// MayHaveRole reports whether git could obey a path, going by names alone.
func MayHaveRole(path string) bool {
	return slices.Contains(names, policy.Fold(filepath.Base(path))) || isDotGit(path) || hooksAbove(path) != nil ||
		InRemoteFolder(path)
}

// A role is what a path is to git.
type role struct {
	kind kind
	// dir is the git folder, or for a dotGit the work tree.
	dir string
}

type kind int

const (
	ordinary kind = iota
	dotGit
	config
	commondir
	hooksFolder
	hook
	remoteFolder
	remoteFile
	alternates
)

// isObeyed reports whether git acts on what is at a place in this role. A folder in place of a file makes it fail.
func (r role) isObeyed(p place) bool {
	mayBeFolder := r.kind == dotGit || r.kind == hooksFolder || r.kind == remoteFolder || r.kind == remoteFile
	return r.kind != ordinary && (!p.isDir() || !mayBeFolder)
}

// kindsIn has the kinds of the files that lie directly in a git folder.
var kindsIn = map[string]kind{"config": config, "config.worktree": config, "commondir": commondir, "hooks": hooksFolder}

// isMarked reports whether dir has a git folder's markers, counting one that it is about to get.
func (g *Guard) isMarked(in *inspector, dir, with string) bool {
	return hasMarkers(func(name string) bool {
		return policy.Fold(name) == with || g.undo.makes(join(dir, name)) || in.exists(join(dir, name))
	})
}

// hasMarkers reports whether a folder has the names that make it git's. The one that worktrees share needs no HEAD.
func hasMarkers(has func(name string) bool) bool {
	return has("HEAD") && has("commondir") || has("objects") && has("refs") && (has("HEAD") || has("worktrees"))
}

// isGitFolder also goes by the name, since git init would keep what it finds in a ".git".
func (g *Guard) isGitFolder(in *inspector, dir string) bool {
	return isDotGit(dir) || g.layout.own[dir] || g.isMarked(in, dir, "")
}

// isDotGit knows Windows's other names for it too.
func isDotGit(path string) bool {
	name := policy.Fold(filepath.Base(path))
	return strings.TrimRight(name, ". ") == ".git" || name == "git~1"
}

// alternatesFile names other repositories, whose history git would then check out or push as if it were this one's.
const alternatesFile = "objects" + separator + "info" + separator + "alternates"

func isAlternates(path string) bool {
	return strings.HasSuffix(policy.Fold(path), separator+alternatesFile)
}

// hooksAbove returns the folders named hooks that are path or lie above it.
func hooksAbove(path string) (dirs []string) {
	if !strings.Contains(policy.Fold(path), "hooks") {
		return nil
	}
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if policy.Fold(filepath.Base(dir)) == "hooks" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (g *Guard) roleOf(path string) role {
	in := g.inspector()
	return g.role(in, path)
}

func (g *Guard) role(in *inspector, path string) role {
	// What the operator opened by its own name is the program's to write.
	opened := g.files.WritableRoot(path)
	for _, hooks := range hooksAbove(path) {
		dir := filepath.Dir(hooks)
		switch {
		case len(hooks) <= len(opened) || !g.isGitFolder(in, dir):
		case hooks == path:
			return role{hooksFolder, dir}
		case !isSample(path) || filepath.Dir(path) != hooks:
			return role{hook, dir}
		}
	}
	dir, name := filepath.Dir(path), policy.Fold(filepath.Base(path))
	switch {
	case path == opened:
	case isDotGit(path):
		return role{dotGit, dir}
	case name == "commondir" && (g.isGitFolder(in, dir) || g.isMarked(in, dir, name)):
		return role{commondir, dir}
	case slices.Contains(configFiles, name) && g.isGitFolder(in, dir):
		return role{config, dir}
	case slices.Contains(remoteFolders, name) && g.isGitFolder(in, dir):
		return role{remoteFolder, dir}
	case isAlternates(path) && g.isGitFolder(in, filepath.Join(dir, "../..")):
		return role{alternates, filepath.Join(dir, "../..")}
	case InRemoteFolder(path) && dir != opened && g.isGitFolder(in, filepath.Dir(dir)):
		return role{remoteFile, filepath.Dir(dir)}
	}
	return role{}
}

// checkFolder keeps every git folder free of configs and hooks that a program chose.
func (g *Guard) checkFolder(c Change) (Ruling, error) {
	name := policy.Fold(filepath.Base(c.Path))
	movesFolder := c.Effect == policy.MoveAway && hostpath.IsFolder(c.Path)
	if !movesFolder && !MayHaveRole(c.Path) {
		return Ruling{}, nil
	}
	in := g.inspector()
	r := g.role(in, c.Path)
	ruling, err := g.checkRole(in, r, c)
	switch dir := filepath.Dir(c.Path); {
	case err != nil:
	case movesFolder:
		err = g.checkMove(in, c.Path)
	case c.Effect == policy.Edit || c.Effect >= policy.Delete:
	case !isDotGit(dir) && !g.layout.own[dir] && !g.isMarked(in, dir, "") && g.isMarked(in, dir, name):
		ruling.NewRepository = true
		ruling.Reinstall, err = g.audit(in, dir, dir)
		if err == nil && in.bringsLink(c) { // The marker may itself be a link, or hold one.
			err = wouldObey(dir, c.Path)
		}
	}
	if err == nil && in.incomplete() && !c.Attributes {
		err = deny(c.Path, "the folders above it cannot be searched for git's files; chmod u+rx opens them")
	}
	return ruling, err
}

func (g *Guard) checkRole(in *inspector, r role, c Change) (Ruling, error) {
	if r.kind == ordinary {
		return Ruling{}, nil
	}
	own := g.layout.own[r.dir] && r.kind != dotGit
	source := place{}
	if c.Renames {
		source = in.at(c.Source)
	}
	isLFS := r.kind == hook && filepath.Dir(filepath.Dir(c.Path)) == r.dir &&
		policy.IsLFSHookName(filepath.Base(c.Path)) && (!own || in.at(join(r.dir, "lfs")).isDir())
	takesContent := r.kind == dotGit || r.kind == config || r.kind == commondir || isLFS
	switch {
	case c.Effect >= policy.Delete || c.Attributes:
		if !own {
			return Ruling{}, nil
		}
	case c.Effect == policy.MakeFolder && r.kind == hooksFolder,
		r.kind == remoteFolder && c.Effect != policy.Bring,
		r.kind == remoteFile && (c.Effect == policy.MakeFolder || source.isDir()): // Such as a bare one's worktree.
		return Ruling{}, nil
	case r.kind == dotGit && (c.Effect == policy.MakeFolder || source.isDir()):
		ruling, err := Ruling{NewRepository: true}, g.checkWorkTree(in, r.dir, nil)
		if err == nil && source.isDir() {
			ruling.Reinstall, err = g.audit(in, c.Source, c.Path)
		}
		return ruling, err
	case r.kind == dotGit && c.Link != "":
		return Ruling{NewRepository: true}, g.checkPointer(in, c.Path, "", c.Link)
	case takesContent && (c.Effect == policy.MakeFile || source.isFile()),
		takesContent && c.Truncates && (!own || isLFS):
		return Ruling{ByContent: true, NewRepository: r.kind == dotGit}, nil
	case r.kind == config && c.Effect == policy.Edit:
		return Ruling{}, deny(c.Path, "git's config is protected, because git on the host obeys it; git config can "+
			"set the keys that run nothing")
	case r.kind == alternates:
		return Ruling{}, deny(c.Path, "git on the host would take history from any repository that it names; clone "+
			"without --shared or --reference, or fetch")
	}
	if r.kind == hook || r.kind == hooksFolder {
		return Ruling{}, deny(c.Path, policy.Refuse("git on the host runs its hooks", join(r.dir, "hooks")).Reason)
	}
	return Ruling{}, deny(c.Path, policy.Refuse(obeyedByGit, c.Path).Reason)
}

// checkMove refuses to move a git folder whose files would mean something else in another place.
func (g *Guard) checkMove(in *inspector, dir string) error {
	moved := []string{dir}
	if policy.Fold(filepath.Base(dir)) == "worktrees" {
		moved = append(moved, in.entries(in.at(dir))...)
	}
	for _, folder := range moved {
		if in.exists(join(folder, "commondir")) && g.isGitFolder(in, folder) {
			return deny(dir, "git keeps a worktree's state there, which cannot be moved; use git worktree move")
		}
	}
	if !g.isGitFolder(in, dir) {
		return nil
	}
	if _, err := g.audit(in, dir, dir); err != nil {
		return deny(dir, "it is a git folder with hooks or settings that could name other files in another place; "+
			"move its whole work tree, or move it on the host")
	}
	return nil
}

// audit judges all that git would obey in dir, were that a git folder at the path to. It returns the files that it
// read.
func (g *Guard) audit(in *inspector, dir, to string) (read []Content, err error) {
	for _, file := range obeyedIn(in, dir) {
		path := file.path
		r := role{hook, to}
		if filepath.Dir(path) == dir {
			r.kind = kindsIn[filepath.Base(path)]
		} else if InRemoteFolder(path) {
			r.kind = remoteFile
		}
		text, ok := in.read(file)
		if !ok || g.checkText(in, r, path, "", text) != nil {
			return nil, wouldObey(to, path)
		}
		read = append(read, Content{path, text, file.info.Mode().Perm()})
	}
	for _, path := range in.list(in.at(dir), -1) {
		if (in.at(path).isLink() || isGitsFolder(path)) && in.hasLink(path) {
			return nil, wouldObey(to, path)
		}
	}
	return read, nil
}

func wouldObey(dir, path string) error {
	return deny(dir, "it would become a git folder, and git on the host would obey "+shown(path)+
		"; remove that file first")
}

// obeyedIn returns the files that git would obey in dir, were that a git folder.
func obeyedIn(in *inspector, dir string) (found []place) {
	for _, name := range append(slices.Clip(configFiles), alternatesFile) {
		found = append(found, in.at(join(dir, name)))
	}
	for _, name := range policy.GitHooks() {
		found = append(found, in.at(filepath.Join(dir, "hooks", name)))
	}
	for _, name := range remoteFolders {
		for _, path := range in.list(in.at(join(dir, name)), -1) {
			found = append(found, in.at(path))
		}
	}
	return slices.DeleteFunc(found, func(p place) bool {
		return p.info == nil || p.isDir() || strings.HasSuffix(p.path, AsideSuffix)
	})
}
