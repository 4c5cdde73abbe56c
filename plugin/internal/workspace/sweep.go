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
	guard *Guard
	// settings is what was protected before the run, so that no link of the program's can add to it.
	settings *policy.Protected
	before   snapshot
	index    map[string]git.Entry
	// mounted has what was at each path that a mount keeps.
	mounted map[string]fs.FileInfo
}

// A snapshot is what a Sweep compares.
type snapshot struct {
	// protected has what is at each path at which the Guard would not let a program put it.
	protected map[string]fingerprint
	git       git.Survey
}

// A fingerprint has a link's text, or else a digest of a file's type and content. It is zero if nothing is there.
type fingerprint struct{ link, digest string }

// Sweep notes what is there before a run.
func (g *Guard) Sweep() *Sweep {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rememberListed()
	s := &Sweep{guard: g, settings: g.view.protectSettings(), mounted: map[string]fs.FileInfo{}}
	s.before, s.index = s.snapshot(false), g.view.guardedEntries(g.view.gitIndex())
	for _, path := range g.view.readOnly {
		s.mounted[path], _ = os.Lstat(path)
	}
	return s
}

// Finish sets aside what the Guard would have refused, and adds that to its Report.
func (s *Sweep) Finish() {
	g := s.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	before, after := s.before.protected, s.snapshot(true)
	refused := g.git.Refused(s.before.git, after.git)
	for path, now := range after.protected {
		// A new folder goes as a whole.
		if dir := filepath.Dir(path); now != before[path] && after.protected[dir] == before[dir] {
			refused = append(refused, path)
		}
	}
	for path, then := range before {
		if then.link != "" && !hostpath.Exists(path) {
			refused = append(refused, path)
		}
	}
	// What was git's before or is not writable at all, and is mounted read-only, can only be the user's change.
	refused = slices.DeleteFunc(refused, func(path string) bool {
		isUsers := s.before.git.Has(path) || !g.view.files.CheckWrite(path).Allowed
		return isUsers && !g.view.CheckWrite(path).Allowed || g.view.files.WritableRoot(path) == path
	})
	// What an earlier run had planted took its mount along when that run's own Sweep set it aside.
	for path, info := range s.mounted {
		if hostpath.Exists(path) && g.view.wasSetAside(path, info) {
			refused = append(refused, path)
		}
	}
	// What is in a folder goes before the folder does.
	for _, path := range slices.Backward(union(refused, nil)) {
		g.setAside(path, before[path].link)
	}
	index := g.view.guardedEntries(g.view.gitIndex())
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
	dir, err := hostfs.Folder(g.view.files, filepath.Dir(path))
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

// snapshot walks the writable paths. If unlock is set, it opens the folders that cannot be listed, since git could
// still pass through them.
func (s *Sweep) snapshot(unlock bool) snapshot {
	v, left, protected := s.guard.view, sweepEntries, map[string]fingerprint{}
	var forGit []string
	var walk func(dir *os.Root, folder string, depth int)
	walk = func(dir *os.Root, folder string, depth int) {
		defer dir.Close()
		entries, _ := fs.ReadDir(dir.FS(), ".")
		if left -= len(entries); depth == sweepDepth {
			left = -1
			return
		}
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if s.isProtected(path, entry) {
				link, _ := dir.Readlink(entry.Name())
				text, _, _ := v.read(path, git.MaxContent)
				protected[path] = fingerprint{link, digest(entry.Type().String() + text)}
			}
			if entry.Type() == fs.ModeSymlink || git.MayHaveRole(path) {
				forGit = append(forGit, path)
			}
			if !entry.IsDir() || !s.enters(path, left < 0) {
				continue
			}
			if info, err := entry.Info(); unlock && err == nil && info.Mode()&0o500 != 0o500 {
				_ = dir.Chmod(entry.Name(), info.Mode()|0o500)
			}
			if inner, err := hostfs.Enter(dir, entry.Name()); err == nil {
				walk(inner, path, depth+1)
			}
		}
	}
	for _, root := range v.files.Write {
		if info, err := os.Lstat(root); unlock && err == nil && info.IsDir() && info.Mode()&0o500 != 0o500 {
			_ = os.Chmod(root, info.Mode()|0o500)
		}
		if dir, err := os.OpenRoot(root); err == nil {
			walk(dir, root, 0)
		}
	}
	if left < 0 && unlock {
		s.guard.notes = append(s.guard.notes, "sandbox: partial enforcement; the writable paths are too large or too "+
			"deep to be searched for git folders that the run made, so look for those before you run git there")
	}
	return snapshot{protected, s.guard.git.Survey(forGit)}
}

// enters reports whether a snapshot looks into a folder. Even one that has seen too many files finds protected ones.
func (s *Sweep) enters(dir string, tooMany bool) bool {
	v := s.guard.view
	// Hooks that were planted and then mounted may have become a git folder's since.
	mayBeHooks := len(v.readOnly.Holders(dir)) > 0 && git.MayHaveRole(dir)
	return (v.CheckWrite(dir).Allowed || mayBeHooks) &&
		(!tooMany || s.settings.Concerns(dir) || v.git.Protected.Concerns(dir))
}

// isProtected reports whether the Guard would refuse to make an entry, by its path and type.
func (s *Sweep) isProtected(path string, entry fs.DirEntry) bool {
	v, effect := s.guard.view, policy.Making(entry.Type())
	v.holdByName(s.settings, path)
	if s.settings.Check(v.files, path, effect).Allowed && v.git.Protected.Check(v.files, path, effect).Allowed {
		return false
	}
	return v.CheckWrite(path).Allowed && !strings.Contains(path[len(v.files.WritableRoot(path)):], git.AsideSuffix)
}
