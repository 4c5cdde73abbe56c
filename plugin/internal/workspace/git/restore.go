package git

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/policy"
)

// A Restore is one path that an undo puts back.
type Restore struct {
	Path string
	// From is set if it is moved back from there.
	From string
	// Mode has the type of what is put back, unless Absent says that the path is removed.
	Mode   fs.FileMode
	Absent bool
	// Content returns a file's bytes or a link's text.
	Content func() ([]byte, error)
}

// Effect returns what the step does to its Path.
func (r Restore) Effect() policy.Effect {
	switch {
	case r.Absent:
		return policy.Delete
	case r.From != "" || r.Mode&fs.ModeSymlink != 0:
		return policy.Bring
	case r.Mode.IsDir():
		return policy.MakeFolder
	}
	return policy.MakeFile
}

// CheckRestore decides on a whole undo. Each file in it was once there, but not beside what has come since. A folder
// that the undo makes anew has nothing that came since, so a deleted repository comes back with its hooks.
func (g *Guard) CheckRestore(steps []Restore) error {
	g.planned = set{}
	for _, step := range steps {
		if !step.Absent && isMissing(step.Path) {
			g.planned[step.Path] = true
		}
	}
	for _, step := range steps {
		if err := g.checkStep(step); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) checkStep(step Restore) error {
	if step.From != "" {
		if _, err := g.Check(Change{Path: step.From, Effect: policy.MoveAway}); err != nil {
			return err
		}
	}
	c := Change{Path: step.Path, Effect: step.Effect(), From: step.From}
	dir, name := filepath.Dir(step.Path), policy.Fold(filepath.Base(step.Path))
	if slices.Contains(names, name) || hooksAbove(step.Path) != nil {
		r := g.roleOf(step.Path)
		nestedDotGit := r.kind > dotGit && isDotGit(r.dir) && !g.layout.own[r.dir]
		if step.From == "" && (nestedDotGit || r.kind != ordinary && g.planned[r.dir]) {
			return nil
		}
		if err := g.checkMarker(step, dir, name); err != nil {
			return err
		}
	}
	if step.Mode&fs.ModeSymlink != 0 && isDotGit(step.Path) && step.Content != nil {
		text, _ := step.Content()
		c.Link = string(text)
	}
	ruling, err := g.Check(c)
	if err != nil || !ruling.ByContent {
		return err
	}
	if step.From != "" || step.Content == nil {
		return deny(step.Path, policy.Refuse(obeyedByGit, step.Path).Reason)
	}
	text, err := step.Content()
	if err == nil {
		_, err = g.CheckContent(step.Path, string(text))
	}
	return err
}

// checkMarker audits a folder that exists, and that the undo's steps together make a git folder.
func (g *Guard) checkMarker(step Restore, dir, name string) error {
	isMarker := slices.ContainsFunc(markers, func(marker string) bool { return policy.Fold(marker) == name })
	if !isMarker || !g.planned[step.Path] || g.planned[dir] {
		return nil
	}
	in, now := g.inspector(), *g
	defer in.closeFolders()
	if now.planned = nil; now.isGitFolder(in, dir) || !g.isGitFolder(in, dir) {
		return nil
	}
	_, err := g.audit(in, dir, dir)
	return err
}
