package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// linuxEACCES is the number of that error in the sandbox, whatever the host is.
	linuxEACCES = 13
	// maxDenials bounds what a Guard keeps for one Report.
	maxDenials = 20
	// settingsAge is how long a Guard relies on the links that it found in the settings.
	settingsAge = time.Second
	// changesLock is held, by any glovebox, from the decision on a change that concerns git until it is made.
	changesLock = "changes.lock"
)

// AskNames has the patterns of the names that a guest must ask about even in a free folder.
var AskNames = append(git.Names(), ".env", ".env.*", ".npmrc", ".pypirc", ".netrc")

// A Guard decides on the changes that one sandbox's guest makes for its programs. It is safe for concurrent use.
type Guard struct {
	view View

	mu  sync.Mutex
	git *git.Guard
	// settings was read at settingsRead. linked has those protected files that have other names, once it is needed.
	settings     *policy.Protected
	settingsRead time.Time
	linked       map[string]fs.FileInfo
	// drafts are the files whose content the guest is to send, each with whether the Guard made it.
	drafts map[string]bool
	// writing has the files with a secret's name that the run is writing, each as it was once opened. Other processes
	// were last told of them at renewed.
	writing map[string]fs.FileInfo
	renewed time.Time
	staging staging
	denials []*policy.Denial
	notes   []string
	unlock  func()
}

// Before is told of each change that is about to be made, and can refuse it. If one decision brings several, each is
// made before the next is announced.
type Before func(protocol.Change) error

// Guard returns a new Guard for programs that may reach network. It reads nothing until it is asked something.
func (v View) Guard(network policy.Network) *Guard {
	return &Guard{
		view: v, git: git.NewGuard(v.gitOptions, v.git, v.made, v.files, network.ForPrograms(), memory{v}),
		drafts: map[string]bool{}, writing: map[string]fs.FileInfo{},
	}
}

// Decide answers the guest. Its error is before's own, or says why the Verdict has an Errno. Notify must follow a
// Verdict that lets the guest make the call.
func (g *Guard) Decide(change protocol.Change, before Before) (protocol.Verdict, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release()
	verdict, err := g.decide(change, before)
	if err != nil || verdict.Done {
		g.release()
	}
	if err != nil {
		return protocol.Verdict{Errno: linuxEACCES}, g.refused(err)
	}
	return verdict, nil
}

func (g *Guard) release() {
	if g.unlock != nil {
		g.unlock()
		g.unlock = nil
	}
}

func (g *Guard) refused(err error) error {
	denial, denied := errors.AsType[*policy.Denial](err)
	known := func(old *policy.Denial) bool { return *old == *denial }
	if denied && len(g.denials) < maxDenials && !slices.ContainsFunc(g.denials, known) {
		g.denials = append(g.denials, denial)
	}
	return err
}

func (g *Guard) decide(change protocol.Change, before Before) (verdict protocol.Verdict, err error) {
	if change.Held {
		return verdict, before(change)
	}
	// Two runs could each make half of a git folder, or one move a folder while the other writes in it.
	verdict.Recheck = change.From != "" || slices.Contains(AskNames, policy.Fold(filepath.Base(change.Path))) ||
		git.InRemoteFolder(change.Path)
	if verdict.Recheck {
		if g.unlock, err = g.view.LockChanges(); err != nil {
			return verdict, err
		}
	}
	if err := g.checkStaging(change); err != nil {
		return verdict, err
	}
	ruling, err := g.checkCall(change)
	switch {
	case err == nil:
	case change.Op == protocol.Remove && strings.HasSuffix(filepath.ToSlash(change.Path), "/_/husky.sh"):
		// Husky removes this at each npm install, only to write it again, and fails if it cannot.
		return protocol.Verdict{Done: true}, nil
	case !g.isCheckout(change, err):
		return verdict, err
	case change.Op == protocol.Mkdir: // An empty folder does no harm.
		return verdict, before(change)
	default:
		return g.skipInCheckout(change, err), nil
	}
	for _, content := range slices.Concat(ruling.Reinstall, ruling.Rewrite) {
		if err := g.install(content, before); err != nil {
			return verdict, err
		}
	}
	// A config may name a remote in a free folder.
	if verdict.Unfree = ruling.NewRepository || ruling.ByContent; ruling.NewRepository {
		defer g.git.Forget()
	}
	g.noteWriting(change)
	switch {
	case ruling.ByContent && change.Op == protocol.Rename:
		verdict.Done = true
		return verdict, g.installRenamed(change, before)
	case ruling.ByContent:
		verdict.Draft = true
		return verdict, g.beginDraft(change, before)
	case change.Op == protocol.Mkdir && g.mayBeFree(change.Path):
		verdict.Free = change.Path
	case change.Op == protocol.Create && g.mayBeFree(filepath.Dir(change.Path)):
		verdict.Free = filepath.Dir(change.Path)
	}
	if verdict.Unfree {
		verdict.Free = ""
	}
	return verdict, before(change)
}

// effects breaks a call into what it does to each path. The last is to its Path.
func effects(change protocol.Change) []git.Change {
	to, from := git.Change{Path: change.Path}, git.Change{Path: change.From}
	switch change.Op {
	case protocol.Create:
		to.Effect = policy.MakeFile
	case protocol.Mkdir:
		to.Effect = policy.MakeFolder
	case protocol.Remove:
		to.Effect = policy.Delete
	case protocol.Symlink:
		to.Effect, to.Link = policy.Bring, change.From
	case protocol.Link:
		if to.Effect = policy.Bring; change.From != "" {
			to.Link, _ = os.Readlink(change.From)
			return []git.Change{from, to}
		}
	case protocol.Rename:
		to.Effect, to.Source, to.Renames, from.Effect = policy.Bring, change.From, true, policy.MoveAway
		return []git.Change{from, to}
	case protocol.Exchange:
		to.Effect, to.Source, from.Effect, from.Source = policy.Bring, change.From, policy.Bring, change.Path
		return []git.Change{
			{Path: change.From, Effect: policy.MoveAway}, {Path: change.Path, Effect: policy.MoveAway}, from, to,
		}
	default:
		to.Attributes, to.Truncates = change.Op == protocol.SetAttr, change.Truncates
	}
	return []git.Change{to}
}

func (g *Guard) checkCall(change protocol.Change) (ruling git.Ruling, err error) {
	for _, effect := range effects(change) {
		if !filepath.IsAbs(effect.Path) || filepath.Clean(effect.Path) != effect.Path {
			return ruling, &policy.Denial{Path: effect.Path, Reason: "it is not a path in the workspace"}
		}
		if verdict := g.view.files.CheckWrite(effect.Path); !verdict.Allowed {
			return ruling, &policy.Denial{Path: effect.Path, Reason: verdict.Reason}
		}
		earlier := ruling
		if ruling, err = g.check(effect); err != nil && !keepsMode(change) {
			return ruling, err
		}
		if earlier.ByContent {
			return ruling, &policy.Denial{Path: change.From, Reason: "it is protected, and can have no other name"}
		}
		ruling.NewRepository = ruling.NewRepository || earlier.NewRepository
		ruling.Reinstall = append(ruling.Reinstall, earlier.Reinstall...)
		ruling.Rewrite = append(ruling.Rewrite, earlier.Rewrite...)
	}
	return ruling, nil
}

// keepsMode reports whether a call sets the mode that a file has, as chmod -R does for most. To learn whether modes are
// kept, libgit2 flips the execute bit of a new repository's config, where it means nothing.
func keepsMode(change protocol.Change) bool {
	info, err := os.Lstat(change.Path)
	if change.Attr != "mode" || err != nil {
		return false
	}
	flipped := uint32(info.Mode().Perm()) ^ change.Mode&0o7777
	return flipped == 0 || flipped == 0o100 && strings.HasSuffix(filepath.ToSlash(change.Path), "/.git/config")
}

// check decides on one effect, in a place that the mounts let programs write.
func (g *Guard) check(c git.Change) (git.Ruling, error) {
	if verdict := g.protected(c.Path).Check(g.view.files, c.Path, c.Effect); !verdict.Allowed {
		return git.Ruling{}, &policy.Denial{Path: c.Path, Reason: verdict.Reason}
	}
	if _, isSecret := g.view.secretAt(c.Path); isSecret && c.Effect != policy.Bring {
		return git.Ruling{}, &policy.Denial{Path: c.Path, Reason: policy.Refuse(holdsSecret, c.Path).Reason}
	}
	ruling, err := g.git.Check(c)
	if err == nil && c.Effect == policy.Edit && !ruling.ByContent {
		if other := g.protectedName(c.Path); other != "" {
			err = &policy.Denial{Path: c.Path, Reason: policy.Refuse("it is a hard link to "+other, other).Reason}
		}
	}
	return ruling, err
}

// protected returns the settings that could concern path.
func (g *Guard) protected(path string) *policy.Protected {
	if time.Since(g.settingsRead) > settingsAge {
		g.settings, g.settingsRead, g.linked = g.view.protectSettings(), time.Now(), nil
	}
	g.view.holdByName(g.settings, path)
	return g.settings
}

// protectedName returns another name of the file at path, by which it is protected, or "".
func (g *Guard) protectedName(path string) string {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || !hasOtherNames(info) {
		return ""
	}
	if g.linked == nil {
		g.linked = map[string]fs.FileInfo{}
		left := linkEntries
		for _, top := range slices.Concat(g.settings.Paths(), g.git.Layout().Paths()) {
			obeyed, _ := policy.ObeyedAtTop(filepath.Base(top))
			walkProtected(top, obeyed.Inert, &left, func(path string, entry fs.DirEntry) {
				info, err := entry.Info()
				if err == nil && info.Mode().IsRegular() && hasOtherNames(info) &&
					!strings.HasSuffix(path, ".sample") && len(g.view.files.WritableRoot(path)) < len(top) {
					g.linked[path] = info
				}
			})
		}
	}
	for other, otherInfo := range g.linked {
		if other != path && os.SameFile(info, otherInfo) {
			return other
		}
	}
	return ""
}

// mayBeFree reports whether nothing but the AskNames could be refused at any depth below dir.
func (g *Guard) mayBeFree(dir string) bool {
	files := g.view.files
	inside := func(path string) bool { return hostpath.Within(dir, path) }
	for _, paths := range [][]string{files.Write, files.Read, files.Hidden, files.Private} {
		if slices.ContainsFunc(paths, inside) {
			return false
		}
	}
	return !g.protected(dir).Concerns(dir) && !g.git.Concerns(dir)
}

// Report returns what was refused and what the caller should be told since the last Report. Call it when a run ends.
func (g *Guard) Report() (denials []*policy.Denial, notes []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.release()
	for path := range g.writing {
		g.finishWriting(path)
	}
	g.noteStaged()
	denials, notes, g.denials, g.notes = g.denials, g.notes, nil, nil
	return denials, notes
}
