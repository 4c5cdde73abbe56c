package git

import (
	"maps"
	"math"
	"os"
	"slices"
)

// A Survey has what git would obey or follow in some folders. It serves where no change can be seen as it is made, so
// that one from before a run has to be compared with one from after.
type Survey struct {
	files map[string]found
	// references has what those files refer to, and redirects has the text of each link or file in their way.
	references map[reference]bool
	redirects  map[string]string
}

type found struct {
	text string
	// odd says that it is a link, whose text this is, or something that could not be read.
	odd bool
}

// Obeys reports whether the Survey found git to obey a file.
func (s Survey) Obeys(path string) bool {
	_, ok := s.files[path]
	return ok
}

// Survey looks at each of dirs as a work tree and as a git folder.
func (g *Guard) Survey(dirs []string) Survey {
	survey, r := Survey{files: map[string]found{}, redirects: map[string]string{}}, referrers{}
	for _, dir := range dirs {
		in := g.inspector()
		var files []place
		if dotGit := in.at(join(dir, ".git")); dotGit.info != nil && !dotGit.isDir() {
			files = append(files, dotGit)
		}
		if g.isGitFolder(in, dir) {
			files = append(files, obeyedIn(in, dir)...)
		}
		for _, file := range files {
			text, ok := in.read(file)
			if file.isLink() {
				text = in.readlink(file.path)
			}
			if survey.files[file.path] = (found{text, !ok}); isReferrer(file.path) {
				r.read(g, in, file.path)
			}
		}
		if g.isGitFolder(in, dir) {
			in.steps = math.MinInt / 2 // No number of other files may hide a link.
			for _, link := range in.linksAmong(dir) {
				survey.redirects[link] = in.readlink(link)
			}
		}
		in.closeFolders()
	}
	survey.references = r.references()
	for ref := range survey.references {
		way := ref.way()
		for _, step := range way {
			mode, _ := g.typeAt(plan{}, step)
			if ref.redirectedBy(mode, step, way) && g.files.CheckWrite(step).Allowed {
				survey.redirects[step], _ = os.Readlink(step)
			}
		}
	}
	return survey
}

// Refused returns the paths that have changed between two surveys in a way that Check would have refused.
func (g *Guard) Refused(before, after Survey) (paths []string) {
	for path, now := range after.files {
		old, existed := before.files[path]
		if existed && old == now {
			continue
		}
		in := g.inspector()
		r := g.role(in, path)
		if r.kind != ordinary && (now.odd || old.odd || g.checkText(in, r, path, old.text, now.text) != nil) {
			paths = append(paths, path)
		}
		in.closeFolders()
	}
	added := set{}
	for ref := range after.references {
		if before.references[ref] {
			continue
		}
		if added[ref.file] = true; g.whyUnsafe(plan{}, ref) != "" {
			paths = append(paths, ref.file)
		}
	}
	// A later sandbox may have a guest that asks, and no sweep.
	if files := slices.Sorted(maps.Keys(added)); files != nil && g.memory.Remember(files) != nil {
		paths = append(paths, files...)
	}
	return append(paths, g.newRedirects(before, after)...)
}

// newRedirects returns what has come to lie among git's files, or in the way of a reference that was there before.
func (g *Guard) newRedirects(before, after Survey) (paths []string) {
	for path, text := range after.redirects {
		if old, existed := before.redirects[path]; existed && old == text {
			continue
		}
		inTheWay := g.isGitsOwn(path)
		for ref := range after.references {
			inTheWay = inTheWay || before.references[ref] && slices.Contains(ref.way(), path)
		}
		if inTheWay {
			paths = append(paths, path)
		}
	}
	return paths
}
