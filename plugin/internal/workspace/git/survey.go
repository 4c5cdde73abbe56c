package git

import "io/fs"

// A Survey has the text of each file that git would obey in some folders. It serves where no change can be seen as it
// is made, so that one from before a run has to be compared with one from after.
type Survey map[string]found

type found struct {
	text string
	// odd says that it is a link, whose text this is, or something that could not be read.
	odd bool
}

// Survey looks at each of dirs as a work tree and as a git folder.
func (g *Guard) Survey(dirs []string) Survey {
	survey := Survey{}
	for _, dir := range dirs {
		in := g.inspector()
		files := []place{in.at(join(dir, ".git"))}
		if g.isGitFolder(in, dir) {
			files = append(files, obeyedIn(in, dir)...)
		}
		for _, file := range files {
			if file.info == nil || file.isDir() {
				continue
			}
			text, ok := in.read(file)
			if file.info.Mode()&fs.ModeSymlink != 0 {
				text = in.readlink(file.path)
			}
			survey[file.path] = found{text, !ok}
		}
		in.closeFolders()
	}
	return survey
}

// Refused returns the paths that have changed between two surveys in a way that Check would have refused.
func (g *Guard) Refused(before, after Survey) (paths []string) {
	for path, now := range after {
		old, existed := before[path]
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
	return paths
}
