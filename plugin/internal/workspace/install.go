package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// writingTime is how long other processes believe that a run is writing a file, unless it says so again.
	writingTime = 2 * time.Second
	regularFile = 0o100000 // as in st_mode
)

// installRenamed judges a copy of the file that was to be renamed, and installs that copy. The program may still have
// the file itself open.
func (g *Guard) installRenamed(change protocol.Change, before Before) error {
	text, _, err := g.view.read(change.From, git.MaxContent+1)
	if err != nil {
		return err
	}
	if err := g.installJudged(change.Path, text, before); err != nil {
		return err
	}
	return g.remove(change.From, before)
}

func (g *Guard) installJudged(path, text string, before Before) error {
	content, err := g.git.CheckContent(path, text)
	if err != nil {
		return err
	}
	if old, info, err := g.view.read(path, git.MaxContent); err == nil && old == content.Text &&
		info.Mode().Perm() == content.Mode {
		return nil
	}
	defer g.git.Forget()
	// A token that the program itself put in a URL is not the user's.
	if policy.Mask(policy.GitConfig, text) != text {
		g.view.updateRecord(func(r *record) { r.Made = append(r.Made, digest(text)) })
	}
	return g.install(content, before)
}

// beginDraft makes an empty file, which git takes for no settings, no hook and no pointer.
func (g *Guard) beginDraft(change protocol.Change, before Before) error {
	if len(g.drafts) >= maxRecorded {
		clear(g.drafts)
	}
	if g.drafts[change.Path] = change.Op == protocol.Create; !g.drafts[change.Path] {
		return nil
	}
	return g.install(git.Content{Path: change.Path, Mode: fs.FileMode(change.Mode) & 0o644}, before)
}

// Draft judges what a program has written for a file whose Verdict was Draft, and installs it if it may.
func (g *Guard) Draft(path string, content []byte, before Before) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	made, expected := g.drafts[path]
	if !expected {
		return nil
	}
	g.release()
	unlock, err := g.view.LockChanges()
	if err != nil {
		return err
	}
	defer unlock()
	err = g.installJudged(path, string(content), before)
	if info, _ := os.Lstat(path); err != nil && made && info != nil && info.Size() == 0 {
		err = errors.Join(err, g.remove(path, before))
	}
	return g.refused(err)
}

// install writes a file as the program's user.
func (g *Guard) install(content git.Content, before Before) error {
	v, name := g.view, filepath.Base(content.Path)
	dir, err := hostfs.Folder(v.files, filepath.Dir(content.Path))
	if err != nil {
		return err
	}
	defer dir.Close()
	change := protocol.Change{Op: protocol.Write, Path: content.Path, Truncates: true}
	if _, err := dir.Lstat(name); err != nil {
		change = protocol.Change{Op: protocol.Create, Path: content.Path, Mode: regularFile | uint32(content.Mode)}
	}
	if err := before(change); err != nil {
		return err
	}
	// Linux drops the mounts on a file that is replaced.
	if s, isSecret := v.secretAt(content.Path); isSecret || len(v.readOnly.Holders(content.Path)) > 0 {
		file, err := hostfs.OpenIn(dir, name, os.O_WRONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := overwrite(file, content.Text); err != nil || !isSecret {
			return err
		}
		if s.info, err = file.Stat(); err != nil {
			return err
		}
		s.masked = policy.Mask(s.format, content.Text)
		return v.writeStandIn(s)
	}
	temporary := "." + ownedname.New()
	file, err := dir.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dir.Remove(temporary) //nolint:errcheck // It has gone, unless something failed.
	err = errors.Join(overwrite(file, content.Text), file.Chmod(content.Mode), v.Owner.Give(file), file.Close())
	if err != nil {
		return err
	}
	return dir.Rename(temporary, name)
}

func (g *Guard) remove(path string, before Before) error {
	if err := before(protocol.Change{Op: protocol.Remove, Path: path}); err != nil {
		return err
	}
	return hostfs.At(g.view.files, path, (*os.Root).Remove)
}

// noteWriting keeps a file such as .env that the run writes itself from being taken for the user's.
func (g *Guard) noteWriting(change protocol.Change) {
	for path := range g.writing {
		if change.From != "" && change.Op != protocol.Symlink && hostpath.Within(change.From, path) {
			g.finishWriting(path)
		}
	}
	if change.Op == protocol.Remove || change.Op == protocol.SetAttr || len(g.writing) >= maxRecorded ||
		!policy.MayHoldSecrets(filepath.Base(change.Path)) {
		return
	}
	g.writing[change.Path] = nil
	g.renewWriting()
}

// Notify takes in what came of the changes that the guest has made.
func (g *Guard) Notify(notices protocol.Notices) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, notice := range notices {
		if _, known := g.writing[notice.Path]; known {
			if opened := notice.Op == protocol.Create || notice.Op == protocol.Write; opened && notice.Errno == 0 {
				g.writing[notice.Path], _ = os.Lstat(notice.Path)
			} else if notice.Op != protocol.SetAttr {
				g.finishWriting(notice.Path)
			}
		}
		if notice.Asked {
			g.release()
		}
	}
	g.checkCreated(notices)
}

// checkCreated sets aside a new file in the place of a remote. Files are created with no lock, and in a free folder
// with no question, so another run may have named that remote meanwhile.
func (g *Guard) checkCreated(notices protocol.Notices) {
	var created []string
	for _, notice := range notices {
		if notice.Errno == 0 && (notice.Op == protocol.Create || notice.Op == protocol.Link) {
			created = append(created, notice.Path)
		}
	}
	if created == nil {
		return
	}
	if g.unlock == nil {
		g.unlock, _ = g.view.LockChanges()
		defer g.release()
	}
	for _, path := range g.git.Redirecting(created) {
		if !hostpath.IsFolder(path) && hostpath.Exists(path) {
			g.setAside(path, "")
		}
	}
}

// finishWriting records that the run wrote what a file holds, unless the user has put another in its place.
func (g *Guard) finishWriting(path string) {
	now, _ := os.Lstat(path)
	g.view.recordWritten(path, g.writing[path] == nil || os.SameFile(g.writing[path], now))
	delete(g.writing, path)
}

func (g *Guard) renewWriting() {
	g.renewed = time.Now()
	g.view.updateRecord(func(r *record) {
		maps.DeleteFunc(r.Writing, func(_ string, until time.Time) bool { return g.renewed.After(until) })
		for path := range g.writing {
			r.Writing[path] = g.renewed.Add(writingTime)
		}
	})
}

// keepWriting is called now and then while a run lasts.
func (g *Guard) keepWriting() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for path, opened := range g.writing {
		if now, _ := os.Lstat(path); opened != nil && !os.SameFile(opened, now) {
			g.finishWriting(path)
		}
	}
	if len(g.writing) > 0 && time.Since(g.renewed) > writingTime/4 {
		g.renewWriting()
	}
}

// A Restore is one path that an undo puts back.
type Restore = git.Restore

// LockChanges has the changes that concern git wait, in every run, until unlock is called.
func (v View) LockChanges() (unlock func(), err error) { return v.lock(changesLock) }

// CheckRestore decides on all that an undo would do, before it does any. Its answer holds only under LockChanges.
func (v View) CheckRestore(steps []Restore) error {
	if !v.Confined() {
		return nil
	}
	g := v.Guard(v.workspace.network)
	for _, step := range steps {
		for path, effect := range map[string]policy.Effect{step.Path: step.Effect(), step.From: policy.MoveAway} {
			if path == "" {
				continue
			}
			verdict := v.files.CheckWrite(path)
			if verdict.Allowed {
				verdict = g.protected(path).Check(v.files, path, effect)
			}
			if !verdict.Allowed {
				return &policy.Denial{Path: path, Reason: verdict.Reason}
			}
		}
	}
	return g.git.CheckRestore(steps)
}

// checkRemoval decides on a file that the host is to remove for a caller.
func (v View) checkRemoval(path string) (err error) {
	if v.Confined() {
		_, err = v.Guard(v.workspace.network).check(git.Change{Path: path, Effect: policy.Delete})
	}
	return err
}

// checkSave decides on a file that the host is to save for a caller, and on the folders that it needs.
func (v View) checkSave(path string) error {
	if !v.Confined() {
		return nil
	}
	g := v.Guard(v.workspace.network)
	for c := (git.Change{Path: path, Effect: policy.MakeFile}); ; c.Effect = policy.MakeFolder {
		ruling, err := g.check(c)
		if err == nil && (ruling.ByContent || ruling.NewRepository) {
			err = &policy.Denial{Path: path, Reason: "git on the host would obey it; let git write it"}
		}
		if c.Path = filepath.Dir(c.Path); err != nil || hostpath.Exists(c.Path) {
			return err
		}
	}
}
