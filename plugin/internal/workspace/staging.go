package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// To git in the sandbox, a hidden file looks deleted, a stand-in looks edited, and so does a protected file that a
// checkout could not change. This file keeps git from recording any of that as the program's work.

const maxIndex = 256 << 20

// staging is what a Guard knows of the use of the workspace's index.
type staging struct {
	// checkout says that the work tree has been written since the index was last locked.
	checkout bool
	// listed has the files with a secret's name that the index had before the run first wrote it.
	listed map[string]git.Entry
}

// checkStaging refuses an index that would record what the sandbox made a file look like. git commit -a moves the
// branch before it renames the index, so it is stopped where it saves its message.
func (g *Guard) checkStaging(change protocol.Change) error {
	gitDir, index := g.view.git.GitDir, g.view.gitIndex()
	switch {
	case change.Path == index+".lock":
		g.staging.checkout = g.staging.checkout && change.Op != protocol.Create
	case change.Path == index || change.Path == gitDir:
		g.rememberListed()
		if change.Op == protocol.Rename && change.Path == index && !g.staging.checkout {
			return g.checkIndex(index, change.From)
		}
	case change.Path == filepath.Join(gitDir, "COMMIT_EDITMSG") && hostpath.Exists(index+".lock"):
		return g.checkIndex(index, index+".lock")
	case !hostpath.Within(gitDir, change.Path) && !hostpath.Within(g.view.git.Outside, change.Path):
		g.staging.checkout = true
	}
	return nil
}

func (v View) gitIndex() string { return filepath.Join(v.git.GitDir, "index") }

func (g *Guard) checkIndex(oldIndex, newIndex string) error {
	if denial := g.view.checkEntries(g.view.guardedEntries(oldIndex), g.view.guardedEntries(newIndex)); denial != nil {
		return denial
	}
	return nil
}

// stale returns the files that a checkout left as they were, and that nobody has changed since.
func (r record) stale() map[string]time.Time {
	maps.DeleteFunc(r.Stale, func(path string, then time.Time) bool { return !modified(path).Equal(then) })
	return r.Stale
}

// guardedEntries returns what an index has of hidden, secret and stale files. It is nil if there are no such files, or
// if the index cannot be read.
func (v View) guardedEntries(index string) map[string]git.Entry {
	names := hostpath.Set{}
	for _, path := range slices.Concat(v.files.Hidden, v.secretPaths(), slices.Collect(maps.Keys(v.record().stale()))) {
		if name, inside := v.inWorkspace(path); inside && !hostpath.Within(v.git.GitDir, path) {
			names.Add(filepath.FromSlash(name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return v.readIndex(index, func(name []byte) bool { return len(names.Holders(string(name))) > 0 })
}

func (v View) checkEntries(before, after map[string]git.Entry) *policy.Denial {
	if after == nil {
		return nil
	}
	stale := v.record().stale()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		path := filepath.Join(v.Root, filepath.FromSlash(name))
		entry, listed := after[name]
		then, isStale := stale[path]
		_, isSecret := v.secretAt(path)
		reason := ""
		switch {
		case entry.Same(before[name]):
		case isSecret && listed:
			reason = "git would record its stand-in, which would later replace the real file; leave it out, and list " +
				"it in .gitignore"
		case isStale && (listed && entry.Modified.Unix() == then.Unix() || !listed && then.IsZero()):
			reason = "git would record it as it was before a checkout that could not change it; " + finishing(name) +
				", or name the other files to git add"
		case !listed && !v.CheckRead(path).Allowed:
			reason = "git would record it as deleted, though it is only hidden (--hide); run git update-index " +
				"--skip-worktree on the hidden files first, or name the other files to git add"
		}
		if reason != "" {
			return &policy.Denial{Path: path, Reason: reason}
		}
	}
	return nil
}

func finishing(name string) string {
	return "finish it on the host with git restore --worktree -- " + name + ", or by removing the file if git no " +
		"longer tracks it"
}

// modified returns the zero time for a file that is missing.
func modified(path string) time.Time {
	if info, err := os.Lstat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// isCheckout reports whether a refused change is one that git makes to a protected file while it updates the work
// tree. If that failed, a pull or a rebase would stop with half of the other files changed, and none of it recorded.
func (g *Guard) isCheckout(change protocol.Change, refusal error) bool {
	v := g.view
	name, inside := v.inWorkspace(change.Path)
	names := strings.Split(policy.Fold(name), "/")
	switch {
	case !inside || !errors.As(refusal, new(*policy.Denial)) || slices.Contains(names, ".git"):
		return false
	case !v.CheckWrite(change.Path).Allowed || !hostpath.Exists(v.gitIndex()+".lock"):
		return false
	case change.Op == protocol.Mkdir:
		return !slices.Contains(git.Names(), names[len(names)-1])
	}
	byGit := []protocol.Op{protocol.Remove, protocol.Create, protocol.Write, protocol.Symlink}
	return slices.Contains(byGit, change.Op) && !hostpath.IsFolder(change.Path)
}

// skipInCheckout lets git believe that it has changed a protected file, and remembers that the file is stale.
func (g *Guard) skipInCheckout(change protocol.Change, refusal error) protocol.Verdict {
	v := g.view
	name, _ := v.inWorkspace(change.Path)
	_ = g.refused(refusal)
	delete(g.drafts, change.Path)
	v.updateRecord(func(r *record) {
		if len(r.stale()) < maxRecorded {
			r.Stale[change.Path] = modified(change.Path)
		}
	})
	note := inert.Line("sandbox: the checkout is incomplete, since git could not change the protected file " + name +
		"; " + finishing(name))
	if len(g.notes) < maxDenials && !slices.Contains(g.notes, note) {
		g.notes = append(g.notes, note)
	}
	opens := change.Op == protocol.Create || change.Op == protocol.Write
	return protocol.Verdict{Draft: opens, Done: !opens}
}

func (g *Guard) listed() map[string]git.Entry {
	return g.view.workspace.indexes.candidates(g.view, g.view.gitIndex())
}

func (g *Guard) rememberListed() {
	if g.staging.listed == nil {
		g.staging.listed = map[string]git.Entry{}
		maps.Copy(g.staging.listed, g.listed())
	}
}

// noteStaged keeps the files that the run put in the index from counting as tracked by the user.
func (g *Guard) noteStaged() {
	if g.staging.listed == nil {
		return
	}
	var added []string
	for name := range g.listed() {
		if _, known := g.staging.listed[name]; !known {
			added = append(added, name)
		}
	}
	if g.staging.listed = nil; added != nil {
		g.view.updateRecord(func(r *record) {
			r.Staged = union(r.Staged, added)
			r.Staged = r.Staged[:min(len(r.Staged), maxRecorded)]
		})
	}
}

func (v View) readIndex(path string, wanted func([]byte) bool) map[string]git.Entry {
	text, _, _ := v.read(path, maxIndex)
	return git.ParseIndex([]byte(text), wanted)
}

// An indexCache keeps what indexes say of files with a secret's name, so that a large one is not read for every call.
type indexCache struct{ byPath sync.Map }

type cachedIndex struct {
	info    fs.FileInfo
	entries map[string]git.Entry
}

func (c *indexCache) candidates(v View, index string) map[string]git.Entry {
	info, err := os.Lstat(index)
	if err != nil {
		return nil
	}
	if value, known := c.byPath.Load(index); known {
		old := value.(cachedIndex)
		if os.SameFile(old.info, info) && old.info.ModTime().Equal(info.ModTime()) && old.info.Size() == info.Size() {
			return old.entries
		}
	}
	entries := v.readIndex(index, func(name []byte) bool {
		base := name[bytes.LastIndexByte(name, '/')+1:]
		return bytes.HasPrefix(base, []byte(".")) && bytes.Count(name, []byte("/")) <= scanDepth &&
			policy.MayHoldSecrets(string(base))
	})
	if isSettled(info) {
		c.byPath.Store(index, cachedIndex{info, entries})
	}
	return entries
}
