package git

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// These bound what a program can make each later run read and work out.
const (
	maxReferrer = 64 << 10 // bytes in a nested repository's config
	maxWork     = 10_000   // remotes and the like, each counted for every work tree that it applies to
)

// A reference is a path that one of git's files sends the host's git to.
type reference struct {
	file string
	// path is absolute, but not clean. It is "" if it depends on where the user runs git.
	path string
	kind referenceKind
}

type referenceKind int

const (
	// toFolder is what a ".git" file or link, or core.worktree, names.
	toFolder referenceKind = iota
	toRemote
	// toFallback is a remote's path with ".git" added, which git tries next.
	toFallback
	// uncounted stands for the references of a file that is past maxWork.
	uncounted
)

// referrers has the relevant settings of each file that can hold references: a config, or a ".git" file or link,
// whose one setting is its target.
type referrers map[string][]setting

var referringConfigs = []string{"config", "config.worktree"}

func isReferrer(path string) bool {
	return isDotGit(path) || slices.Contains(referringConfigs, policy.Fold(filepath.Base(path)))
}

// add takes in a file's text. A link's is given as a file would have it.
func (r referrers) add(file, text string) {
	if !isDotGit(file) {
		settings, _ := parse(text)
		seen := set{}
		r[configKey(file)] = slices.DeleteFunc(settings, func(s setting) bool {
			kind := policy.GitSetting(s.key, s.value)
			if kind == policy.GitRemote { // Thousands of branches may name one.
				repeated := seen[s.value]
				seen[s.value] = true
				return repeated
			}
			return kind != policy.GitURL && kind != policy.GitWorkTree && s.key != "core.bare"
		})
	} else if target := pathAfter(pointerPrefix, text); target != "" {
		r[file] = []setting{{value: target}}
	} else {
		delete(r, file)
	}
}

// configKey spells a config's name as git does, which may be another name for it.
func configKey(file string) string { return join(filepath.Dir(file), policy.Fold(filepath.Base(file))) }

// read takes in a ".git" file or link, or both configs of a git folder.
func (r referrers) read(g *Guard, in *inspector, file string) {
	files, dir := []string{file}, filepath.Dir(file)
	if !isDotGit(file) {
		if !in.at(dir).isDir() || !g.isGitFolder(in, dir) {
			return
		}
		files = []string{join(dir, "config"), join(dir, "config.worktree")}
	}
	for _, file := range files {
		if in.at(file).isLink() && isDotGit(file) {
			target, _ := in.readlink(file)
			r.add(file, pointerPrefix+target)
		} else if text, ok := in.read(in.resolve(file)); ok {
			r.add(file, text)
		}
	}
}

func (r referrers) references() map[reference]bool {
	all := map[reference]bool{}
	work := 0
	for _, file := range slices.Sorted(maps.Keys(r)) {
		gitDir, top := filepath.Dir(file), filepath.Dir(file)
		if isDotGit(file) {
			path := pathFrom(top, r[file][0].value)
			all[reference{file, path, toFolder}], gitDir = true, filepath.Clean(path)
		} else if isDotGit(gitDir) {
			top = filepath.Dir(gitDir)
		}
		if work += len(r[join(sharedDir(gitDir), "config")]) + len(r[join(gitDir, "config.worktree")]); work > maxWork {
			all[reference{file, "", uncounted}] = true
			continue
		}
		for _, s := range r[file] {
			if s.key == "core.worktree" {
				all[reference{file, pathFrom(gitDir, s.value), toFolder}] = true
			}
		}
		r.addRemotes(all, gitDir, top)
	}
	return all
}

// addRemotes adds the remotes that are paths, as git takes them when it has found gitDir from top.
func (r referrers) addRemotes(all map[reference]bool, gitDir, top string) {
	shared, own := join(sharedDir(gitDir), "config"), join(gitDir, "config.worktree")
	settings := slices.Concat(r[shared], r[own])
	// Git goes to the top before it follows a relative path, unless its work tree is elsewhere or it has none.
	topSettings := settings
	if isWorktreeDir(gitDir) {
		topSettings = r[own]
	}
	bare, isSet := last(topSettings, "core.bare")
	tree, hasTree := last(topSettings, "core.worktree")
	elsewhere := hasTree && filepath.Clean(pathFrom(gitDir, tree.value)) != top
	staysPut := top != gitDir && (isSet && bare.value != "false" || elsewhere)

	hasURL := set{".": true}
	for _, s := range settings {
		if name, ok := between(s.key, "remote.", ".url"); ok && s.value != "" {
			hasURL[name] = true
		}
	}
	for i, s := range settings {
		// Git takes the name of a remote that has no URL for a path.
		kind := policy.GitSetting(s.key, s.value)
		if kind != policy.GitURL && (kind != policy.GitRemote || hasURL[s.value]) {
			continue
		}
		file, path := shared, policy.GitPath(s.value)
		if i >= len(r[shared]) {
			file = own
		}
		switch {
		case path == "":
		case staysPut && !filepath.IsAbs(path):
			all[reference{file, "", toRemote}] = true
		default:
			all[reference{file, pathFrom(top, path), toRemote}] = true
			all[reference{file, pathFrom(top, strings.TrimRight(path, "/")+".git"), toFallback}] = true
		}
	}
}

// pathFrom returns the path that text names from dir, which has no links. Only a leading ".." can be cleaned away.
func pathFrom(dir, text string) string {
	if filepath.IsAbs(text) {
		return text
	}
	names := namesIn(text)
	for ; len(names) > 0 && names[0] == ".."; names = names[1:] {
		dir = filepath.Dir(dir)
	}
	return strings.Join(append([]string{strings.TrimSuffix(dir, separator)}, names...), separator)
}

// steps returns each place that the reference passes if it meets no link. The last is its end.
func (ref reference) steps() (steps []string) {
	volume := filepath.VolumeName(ref.path)
	at := volume + separator
	for _, name := range namesIn(ref.path[len(volume):]) {
		at = filepath.Join(at, name)
		steps = append(steps, at)
	}
	return steps
}

// redirectedBy reports whether git would be sent elsewhere by a file of that type at one step of the reference's way.
// Git reads a file in a remote's place as it does a ".git" file.
func (ref reference) redirectedBy(mode fs.FileMode, step string, way []string) bool {
	isEnd := step == way[len(way)-1] || step == filepath.Clean(ref.path)
	return mode&fs.ModeSymlink != 0 || ref.kind != toFolder && isEnd && !mode.IsDir() && !isDotGit(step)
}

// A Memory keeps the list of files to which runs have given references, wherever those lie, from one run to the next.
type Memory interface {
	// Referrers also returns a number that changes with each Remember.
	Referrers() (files []string, version int)
	// Remember adds files, and may forget any other that is missing.
	Remember(files []string) error
}

// known is what a Guard has read of the files that are remembered, and of those that Inspect found.
type known struct {
	version   int
	referrers referrers
	// ways has the steps of each reference, and then those that the user's own links add.
	ways map[reference][]string
	// locked is a file or folder whose mode keeps a remembered file from being read, or "".
	locked string
}

func (g *Guard) known() *known {
	files, version := g.memory.Referrers()
	if g.cached != nil && g.cached.version == version {
		return g.cached
	}
	in := g.inspector()
	r := referrers{}
	read := func(files ...string) {
		for _, file := range files {
			if _, done := r[file]; !done && isReferrer(file) {
				in.steps = 0 // No file is left unread because others are large.
				r.read(g, in, file)
			}
		}
	}
	read(files...)
	g.cached = &known{version, r, map[reference][]string{}, in.locked}
	// An undo may put back a link or a file that the user had there.
	if g.undo == nil {
		read(g.layout.Configs...)
		read(g.layout.Judged...)
		for top := range g.layout.WorkTrees {
			read(join(top, ".git"))
		}
	}
	for ref := range r.references() {
		g.cached.ways[ref] = ref.way()
	}
	return g.cached
}

// way returns the places that a reference would pass with no links, and then those that it passes now.
func (ref reference) way() []string {
	way := ref.steps()
	for step := range hostpath.Walk(ref.path) {
		way = append(way, step.Path)
	}
	return way
}
