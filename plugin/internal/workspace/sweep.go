package workspace

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// These bound a Sweep's walk of the writable paths.
	sweepEntries = 1_000_000
	sweepDepth   = 200
)

// A Sweep protects a workspace from a sandbox whose guest cannot ask about changes, as under gVisor. Mounts keep what
// exists, and the Sweep sets aside what has appeared by the end of the run. It deletes no file.
type Sweep struct {
	guard  *Guard
	survey git.Survey
	index  map[string]git.Entry
	// mounted has what was at each protected path that a mount keeps.
	mounted map[string]fs.FileInfo
	// unmounted has what was at each other protected path.
	unmounted map[string]fingerprint
	tops      []string
}

// Sweep notes what is there before a run.
func (g *Guard) Sweep() *Sweep {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rememberListed()
	s := &Sweep{
		guard: g, tops: g.view.obeyedAtTop(),
		unmounted: map[string]fingerprint{}, mounted: map[string]fs.FileInfo{},
	}
	s.index = g.view.guardedEntries(filepath.Join(g.view.git.GitDir, "index"))
	s.survey = g.git.Survey(s.findRepositories(false))
	for _, path := range slices.Concat(g.protected("").Paths(), g.view.git.Protected.Paths()) {
		info, err := os.Lstat(path)
		if err == nil && info.Mode()&fs.ModeSymlink == 0 && !g.view.CheckWrite(path).Allowed {
			s.mounted[path] = info
		} else {
			s.unmounted[path] = g.view.fingerprint(path)
		}
	}
	return s
}

// A fingerprint has a link's text, or a digest of a tree. It is zero if nothing is there.
type fingerprint struct{ link, tree string }

func (v View) fingerprint(top string) (f fingerprint) {
	if f.link, _ = os.Readlink(top); f.link == "" {
		left := linkEntries
		walkProtected(top, nil, &left, func(path string, entry fs.DirEntry) {
			text, _, _ := v.read(path, git.MaxContent)
			f.tree = digest(fmt.Sprint(f.tree, path, entry.Type(), text))
		})
	}
	return f
}

// obeyedAtTop lists the settings that exist at the top of each writable path. Of a folder that may be made for its
// inert entries, it lists the others.
func (v View) obeyedAtTop() (paths []string) {
	for _, root := range v.files.Write {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			obeyed, ok := policy.ObeyedAtTop(entry.Name())
			path := filepath.Join(root, entry.Name())
			if ok && (obeyed.Inert == nil || !entry.IsDir()) {
				paths = append(paths, path)
			} else if ok {
				inner, _ := hostfs.Names(v.files, path, linkEntries)
				for _, name := range inner {
					if !slices.Contains(obeyed.Inert, name) && !strings.HasSuffix(name, git.AsideSuffix) {
						paths = append(paths, filepath.Join(path, name))
					}
				}
			}
		}
	}
	return paths
}

// Finish sets aside what the Guard would have refused, and adds that to its Report.
func (s *Sweep) Finish() {
	g := s.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	after := g.git.Survey(s.findRepositories(true))
	refused := g.git.Refused(s.survey, after)
	for _, path := range g.view.obeyedAtTop() {
		if !slices.Contains(s.tops, path) && len(g.view.readOnly.Holders(path)) == 0 {
			refused = append(refused, path)
		}
	}
	for path, then := range s.unmounted {
		// A link on the way leads to something that was prepared elsewhere.
		if links, _, _ := hostpath.Trace(filepath.Dir(path)); links != nil {
			refused = append(refused, links[0].Path)
		} else if now := g.view.fingerprint(path); now != then && (hostpath.Exists(path) || then.link != "") {
			refused = append(refused, path)
		}
	}
	// What an earlier run had planted took its mount along when that run's own Sweep set it aside.
	for path, info := range s.mounted {
		if hostpath.Exists(path) && g.view.wasSetAside(path, info) {
			refused = append(refused, path)
		}
	}
	// What is in a folder goes before the folder does.
	for _, path := range slices.Backward(union(refused, nil)) {
		// What git obeyed before, and is mounted read-only, can only have been changed by the user.
		if (!s.survey.Obeys(path) || g.view.CheckWrite(path).Allowed) && g.view.files.WritableRoot(path) != path {
			g.setAside(path, s.unmounted[path].link)
		}
	}
	index := g.view.guardedEntries(filepath.Join(g.view.git.GitDir, "index"))
	if denial := g.view.checkEntries(s.index, index); denial != nil {
		g.notes = append(g.notes, inert.Line("sandbox: git has recorded "+denial.Path+" as it looks in the sandbox, "+
			"where it is hidden or has a stand-in; take that back on the host"))
	}
	s.index = index
}

func (v View) wasSetAside(path string, info fs.FileInfo) bool {
	names, _ := hostfs.Names(v.files, filepath.Dir(path), scanEntries)
	return slices.ContainsFunc(names, func(name string) bool {
		if !strings.HasSuffix(name, git.AsideSuffix) {
			return false
		}
		aside, err := os.Lstat(filepath.Join(filepath.Dir(path), name))
		return err == nil && os.SameFile(info, aside)
	})
}

// setAside renames what is at path. If there was a link with this text before, it puts that back.
func (g *Guard) setAside(path, link string) {
	dir, err := hostfs.Parent(g.view.files, path)
	if err != nil {
		return
	}
	defer dir.Close()
	if info, err := dir.Stat("."); err == nil && info.Mode()&0o700 != 0o700 {
		_ = dir.Chmod(".", info.Mode()|0o700)
	}
	name := filepath.Base(path)
	aside := name + git.AsideSuffix
	if _, err := dir.Lstat(aside); err == nil || len(aside) > 255 {
		aside = fmt.Sprintf("%.40s.%.12s%s", name, rand.Text(), git.AsideSuffix)
	}
	reason := "it appeared or changed during the run and an application on the host would obey it, "
	if _, err := dir.Lstat(name); err != nil {
		reason = "an application on the host follows this link, so it was put back"
	} else if text, err := dir.Readlink(name); err == nil && dir.Remove(name) == nil {
		// Git could follow a link under its new name too.
		reason += "so this link to " + inert.Line(text) + " was removed; if it is yours, make it again on the host"
	} else if dir.Rename(name, aside) == nil {
		reason += "so it was renamed to " + inert.Line(aside) + "; if it is yours, rename it back on the host"
	} else {
		reason += "but it could not be renamed; check it before you go on"
	}
	if link != "" {
		_ = dir.Symlink(link, name)
	}
	_ = g.refused(&policy.Denial{Path: path, Reason: reason})
}

// findRepositories returns every folder in the writable paths that could be a work tree or a git folder. If unlock is
// set, it first opens those that cannot be listed, since git could still pass through them.
func (s *Sweep) findRepositories(unlock bool) (found []string) {
	v, left := s.guard.view, sweepEntries
	var walk func(dir *os.Root, path string, depth int)
	walk = func(dir *os.Root, path string, depth int) {
		defer dir.Close()
		entries, _ := fs.ReadDir(dir.FS(), ".")
		left -= len(entries)
		isMarker := func(entry fs.DirEntry) bool {
			return slices.Contains([]string{".git", "head", "worktrees"}, policy.Fold(entry.Name()))
		}
		if slices.ContainsFunc(entries, isMarker) || policy.Fold(filepath.Base(path)) == ".git" {
			found = append(found, path)
		}
		for _, entry := range entries {
			sub := filepath.Join(path, entry.Name())
			if !entry.IsDir() || !v.CheckWrite(sub).Allowed {
				continue
			}
			if depth == sweepDepth || left < 0 {
				left = -1
				return
			}
			if info, err := entry.Info(); unlock && err == nil && info.Mode()&0o500 != 0o500 {
				_ = dir.Chmod(entry.Name(), info.Mode()|0o500)
			}
			if inner, err := hostfs.Enter(dir, entry.Name()); err == nil {
				walk(inner, sub, depth+1)
			}
		}
	}
	for _, root := range v.files.Write {
		if dir, err := os.OpenRoot(root); err == nil {
			walk(dir, root, 0)
		}
	}
	if left < 0 && unlock {
		s.guard.notes = append(s.guard.notes, "sandbox: partial enforcement; the writable paths are too large or too "+
			"deep to be searched for git folders that the run made, so look for those before you run git there")
	}
	return found
}
