package git

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// One rule keeps the host's git from being led out of the writable paths: no program puts a link where git would follow
// it. That is on the way of a reference, or among a git folder's own files. The rule is checked from both sides, when a
// reference is written or moved and when a link is made or moved, so their order does not matter.

// AsideSuffix ends the name of what glovebox has renamed, so that the host does not obey it.
const AsideSuffix = ".blocked-by-glovebox"

// A plan is how the disk is about to differ.
type plan struct {
	// path gets what is at source, or else a new file of this type.
	path, source string
	mode         fs.FileMode
	// written has the files that a program has chosen, under the names that they have now.
	written []Content
	// replaces says that those are git's already, so that what they refer to now may stay.
	replaces bool
}

// swap returns where a path is after the plan, and so too where what will be there is now. A rename counts as an
// exchange with nothing.
func (p plan) swap(path string) string {
	if rest, ok := below(p.source, path); ok {
		return p.path + rest
	}
	if rest, ok := below(p.path, path); ok && p.source != "" {
		return p.source + rest
	}
	return path
}

// below returns the rest of a path that is dir or lies in it, by any spelling that the file system takes for dir's.
func below(dir, path string) (rest string, ok bool) {
	if dir == "" {
		return "", false
	}
	if hostpath.WithinAsWritten(dir, path) {
		return path[len(dir):], true
	}
	if !hostpath.WithinAsWritten(policy.Fold(dir), policy.Fold(path)) {
		return "", false
	}
	prefix := strings.Join(strings.Split(path, separator)[:strings.Count(dir, separator)+1], separator)
	// Two spellings of what does not exist yet may be one.
	a, _ := os.Lstat(dir)
	b, _ := os.Lstat(prefix)
	return path[len(prefix):], a == nil && b == nil || os.SameFile(a, b)
}

// typeAt returns the type of what will be at path, and whether the plan puts it there. Nothing counts as a folder.
func (g *Guard) typeAt(p plan, path string) (mode fs.FileMode, isNew bool) {
	if rest, ok := below(p.path, path); ok && rest == "" && p.source == "" {
		return p.mode, true
	}
	origin := p.swap(path)
	if origin == path && g.undo != nil {
		origin = g.undo.origin(path)
	}
	if info, err := os.Lstat(origin); err == nil {
		return info.Mode(), p.swap(path) != path
	}
	return fs.ModeDir, false
}

// checkArrival decides on what a change puts at its Path. It returns the files that must be rewritten first.
func (g *Guard) checkArrival(c Change, audited []Content) ([]Content, error) {
	p := plan{path: c.Path, source: c.Source, written: audited}
	switch {
	case c.Link != "" && isDotGit(c.Path):
		p.mode, p.written = fs.ModeSymlink, []Content{{Path: c.Path, Text: pointerPrefix + c.Link}}
	case c.Link != "":
		p.mode = fs.ModeSymlink
	case c.Effect == policy.MakeFolder && audited != nil:
		p.mode = fs.ModeDir
	case c.Effect != policy.MakeFile && c.Effect != policy.Bring:
		return nil, nil
	}
	// git init makes a link to "testing", to learn whether it can.
	if c.Effect == policy.Bring && c.Link != "testing" && g.isGitsOwn(c.Path) {
		if in := g.inspector(); in.bringsLink(c) || in.incomplete() {
			return nil, deny(c.Path, "git on the host would follow a symbolic link or alternates in its own folder; "+
				"copy the files")
		}
	}
	return g.checkPlan(p)
}

// checkPlan refuses a plan that redirects a reference, or brings a new one that is not safe.
func (g *Guard) checkPlan(p plan) (rewritten []Content, err error) {
	if p.written != nil {
		g.cached = nil // Another run may have removed a reference, which would pass for one that may stay.
	}
	k := g.known()
	if err := g.checkLocked(k.locked); err != nil {
		return nil, err
	}
	if p.written == nil && !hostpath.IsFolder(p.source) {
		return nil, g.checkWays(p, k.ways)
	}
	in := g.inspector()
	before, after, changed := maps.Clone(k.referrers), referrers{}, set{}
	for _, content := range p.written {
		if p.replaces {
			before.read(g, in, content.Path)
		}
	}
	for file, settings := range before {
		if moved := p.swap(file); isReferrer(moved) {
			after[moved], changed[moved] = settings, moved != file
		}
	}
	sizes := map[string]int{}
	for _, content := range p.written {
		if file := p.swap(content.Path); isReferrer(file) {
			after.add(file, content.Text)
			sizes[file], sizes[configKey(file)] = len(content.Text), len(content.Text)
		}
	}
	// What the user's files refer to may be anywhere, and must only not be redirected.
	old := map[reference][]string{}
	for ref := range before.references() {
		moved := ref
		moved.file = p.swap(ref.file)
		if old[moved] = k.ways[ref]; old[moved] == nil {
			old[moved] = ref.way()
		}
	}
	// A moved ".git" file that would lead astray keeps its target instead. git mv goes on to write it anew.
	for file, settings := range after {
		ref, was := reference{file: file}, p.swap(file)
		if !isDotGit(file) || was == file || !in.at(was).isFile() {
			continue
		}
		if ref.path = pathFrom(filepath.Dir(file), settings[0].value); old[ref] == nil && g.whyUnsafe(p, ref) != "" {
			text := pointerPrefix + p.swap(filepath.Clean(pathFrom(filepath.Dir(was), settings[0].value))) + "\n"
			after.add(file, text)
			rewritten = append(rewritten, Content{was, text, in.at(was).info.Mode().Perm()})
		}
	}
	kept, remember := map[reference][]string{}, set{}
	if g.undo != nil {
		remember = g.undo.remembered // They are still missing, and would be forgotten at its next step.
	}
	for ref := range after.references() {
		way, isOld := old[ref]
		if isOld {
			kept[ref] = way
		} else if why := g.whyUnsafe(p, ref); why != "" {
			return nil, deny(ref.file, why)
		}
		if sizes[ref.file] > maxReferrer && !g.layout.own[filepath.Dir(ref.file)] {
			return nil, deny(ref.file, "it names a path, and is too large to keep track of; change it on the host")
		}
		if !isOld || changed[ref.file] {
			remember[ref.file] = true
		}
	}
	if err := g.checkWays(p, kept); err != nil || len(remember) == 0 {
		return rewritten, err
	}
	files := slices.Sorted(maps.Keys(remember))
	if err := g.memory.Remember(files); err != nil {
		return nil, deny(files[0], "glovebox cannot keep track of where it leads git on the host: "+err.Error())
	}
	return rewritten, nil
}

// checkWays refuses a plan that redirects one of these references.
func (g *Guard) checkWays(p plan, ways map[reference][]string) error {
	for ref, way := range ways {
		for _, step := range way {
			if _, ok := below(p.path, step); !ok {
				continue
			}
			if mode, isNew := g.typeAt(p, step); isNew && ref.redirectedBy(mode, step, way) {
				return deny(p.path, shown(ref.file)+" sends git on the host through "+shown(step)+", where a link or "+
					"a file could lead it anywhere; use another name, or remove that remote or work tree first")
			}
		}
	}
	return nil
}

// whyUnsafe says why a program may not leave a reference, or returns "".
func (g *Guard) whyUnsafe(p plan, ref reference) string {
	if ref.kind == uncounted {
		return "the repositories here have too many remotes and worktrees to keep track of; remove some"
	}
	if ref.path == "" && g.undo == nil {
		return "git on the host would look for a remote from whichever folder it is run in; give its whole path"
	}
	steps, end := ref.steps(), filepath.Clean(ref.path)
	writable := roots(g.files.Write)
	for _, step := range steps {
		if !writable.hold(step) {
			continue
		}
		if mode, _ := g.typeAt(p, step); ref.redirectedBy(mode, step, steps) && g.files.CheckWrite(step).Allowed {
			return "git on the host would go through " + shown(step) + ", which is a link or a file that could lead " +
				"anywhere; name a folder by its real path, or for a bundle use git pull"
		}
	}
	if strings.Contains(policy.Fold(ref.path), AsideSuffix) && g.undo == nil {
		return "it would lead git on the host to what glovebox has set aside"
	}
	// A clone of a repository that the operator shared keeps its origin.
	isShared := ref.kind == toRemote && !g.layout.own[filepath.Dir(ref.file)] && !writable.hold(end) &&
		g.files.CheckRead(end).Allowed
	strays := func(step string) bool {
		return !g.files.CheckWrite(step).Allowed && !writable.anyWithin(step) &&
			(!isShared || !hostpath.WithinAsWritten(step, end))
	}
	switch {
	case g.undo != nil || ref.kind == toFallback: // An undo puts back what the user had.
	case (isShared || g.files.CheckWrite(end).Allowed) && !slices.ContainsFunc(steps, strays):
	case ref.kind == toRemote:
		return "git on the host would push to a path that is not writable here; open it with --write, name a " +
			"path in the workspace, or use git pull with no remote"
	default:
		return "it would lead git on the host to a folder outside the writable paths, whose hooks and config nobody " +
			"checks; keep the git folder and its work tree in the workspace"
	}
	return ""
}

// Redirecting returns those of some new files that lie where a remote should.
func (g *Guard) Redirecting(files []string) []string {
	ways := g.known().ways
	return slices.DeleteFunc(files, func(file string) bool { return g.checkWays(plan{path: file}, ways) == nil })
}

// gitsFolders are the folders that git keeps in a git folder. Any other, as in a bare one, may be a work tree.
var gitsFolders = strings.Fields(`objects refs reftable logs info modules worktrees lfs rr-cache rebase-merge
	rebase-apply sequencer`)

func isGitsFolder(path string) bool {
	return slices.Contains(gitsFolders, policy.Fold(filepath.Base(path)))
}

// isGitsOwn reports whether path lies directly in a git folder, or anywhere in one of gitsFolders.
func (g *Guard) isGitsOwn(path string) bool {
	root := g.files.WritableRoot(path)
	for at := path; len(at) > len(root) && root != ""; at = filepath.Dir(at) {
		dir := filepath.Dir(at)
		if at != path && !isGitsFolder(at) {
			continue
		}
		has := func(name string) bool { return !hostpath.Missing(join(dir, name)) }
		if isDotGit(dir) || g.layout.own[dir] || hasMarkers(has) {
			return true
		}
	}
	return false
}

// bringsLink reports whether a change brings a link, or a folder that holds a link or what would be an alternatesFile.
func (in *inspector) bringsLink(c Change) bool {
	becomesAlternates := func(name string) bool {
		return isAlternates(filepath.Join(c.Path, name)) && in.exists(filepath.Join(c.Source, name))
	}
	return c.Link != "" || c.Source != "" &&
		(in.hasLink(c.Source) || becomesAlternates("alternates") || becomesAlternates("info/alternates"))
}

// hasLink reports whether a link is at path or below it.
func (in *inspector) hasLink(path string) bool {
	return in.at(path).isLink() || slices.ContainsFunc(in.list(in.at(path), -1), in.hasLink)
}
