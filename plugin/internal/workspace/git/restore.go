package git

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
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
	case r.From != "":
		return policy.Bring
	}
	return policy.Making(r.Mode)
}

// An undo is the steps that are being checked together.
type undo struct {
	// made has the paths that count as existing, since the undo is about to make them.
	made set
	// replaced has all the paths that it removes or puts back.
	replaced   set
	moves      []Restore
	remembered set
}

func (u *undo) makes(path string) bool { return u != nil && u.made[path] }

// origin returns where what will be at path is now, or "" if that is the undo's own work.
func (u *undo) origin(path string) string {
	for _, move := range u.moves {
		if hostpath.WithinAsWritten(move.Path, path) {
			return move.From + path[len(move.Path):]
		}
	}
	if u.replaced[path] {
		return ""
	}
	return path
}

// CheckRestore decides on a whole undo. Each file in it was once there, but not beside what has come since. A folder
// that the undo makes anew has nothing that came since, so a deleted repository comes back with its hooks.
func (g *Guard) CheckRestore(steps []Restore) error {
	g.undo = &undo{made: set{}, replaced: set{}, remembered: set{}}
	for _, step := range steps {
		g.undo.made[step.Path] = !step.Absent && hostpath.Missing(step.Path)
		if g.undo.replaced[step.Path] = true; step.From != "" {
			g.undo.moves, g.undo.replaced[step.From] = append(g.undo.moves, step), true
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
	if step.Absent {
		return nil // Only what a run made, and nobody has changed since, is removed. Git can obey no more for that.
	}
	c := Change{Path: step.Path, Effect: step.Effect(), Source: step.From, Renames: step.From != ""}
	if c.Renames {
		if _, err := g.Check(Change{Path: step.From, Effect: policy.MoveAway}); err != nil {
			return err
		}
	} else if c.Effect == policy.Bring {
		text, err := step.text()
		if c.Link = text; err != nil {
			return err
		}
	}
	dir, name := filepath.Dir(step.Path), policy.Fold(filepath.Base(step.Path))
	if MayHaveRole(step.Path) {
		r := g.roleOf(step.Path)
		nestedDotGit := r.kind > dotGit && isDotGit(r.dir) && !g.layout.own[r.dir]
		if !c.Renames && (nestedDotGit || r.kind != ordinary && g.undo.made[r.dir]) {
			return g.checkUsersFile(step, c)
		}
		if err := g.checkMarker(step, dir, name); err != nil {
			return err
		}
	}
	// No program can have made a link in a folder that has always been git's.
	if c.Link != "" && g.isGitsOwn(c.Path) && slices.ContainsFunc(namesIn(dir), isDotGit) {
		return nil
	}
	ruling, err := g.Check(c)
	for _, content := range ruling.Rewrite {
		moved := step.Path + content.Path[len(step.From):]
		if !g.undo.replaced[content.Path] && !g.undo.replaced[moved] {
			return deny(moved, "it would lead git on the host astray; move the folder back on the host")
		}
	}
	if err != nil || !ruling.ByContent {
		return err
	}
	if c.Renames {
		return deny(step.Path, policy.Refuse(obeyedByGit, step.Path).Reason)
	}
	text, err := step.text()
	if err == nil {
		_, err = g.CheckContent(step.Path, text)
	}
	return err
}

func (r Restore) text() (string, error) {
	if r.Content == nil {
		return "", deny(r.Path, policy.Refuse(obeyedByGit, r.Path).Reason)
	}
	data, err := r.Content()
	return string(data), err
}

// checkUsersFile lets one of git's files come back whatever it says, unless its references have since been redirected.
func (g *Guard) checkUsersFile(step Restore, c Change) error {
	if !isReferrer(step.Path) || c.Effect != policy.MakeFile && (c.Link == "" || !isDotGit(step.Path)) {
		return nil
	}
	text, err := step.text()
	if c.Link != "" {
		text = pointerPrefix + text
	}
	if err == nil {
		_, err = g.checkPlan(plan{written: []Content{{Path: step.Path, Text: text}}, replaces: true})
	}
	return err
}

// checkMarker audits a folder that exists, and that the undo's steps together make a git folder.
func (g *Guard) checkMarker(step Restore, dir, name string) error {
	isMarker := slices.ContainsFunc(markers, func(marker string) bool { return policy.Fold(marker) == name })
	if !isMarker || !g.undo.made[step.Path] || g.undo.made[dir] {
		return nil
	}
	in, now := g.inspector(), *g
	if now.undo = nil; now.isGitFolder(in, dir) || !g.isGitFolder(in, dir) {
		return nil
	}
	read, err := g.audit(in, dir, dir)
	if err == nil && read != nil {
		now.cached = nil
		_, err = now.checkPlan(plan{written: read})
	}
	return err
}
