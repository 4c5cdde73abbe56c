package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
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
	gitDir := g.view.git.GitDir
	index := filepath.Join(gitDir, "index")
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

func (g *Guard) checkIndex(oldIndex, newIndex string) error {
	v := g.view
	stale := v.record().Stale
	maps.DeleteFunc(stale, func(path string, then time.Time) bool { return !modified(path).Equal(then) })
	var names []string
	for _, path := range slices.Concat(v.files.Hidden, v.secretPaths(), slices.Collect(maps.Keys(stale))) {
		if name, inside := v.inWorkspace(path); inside && !hostpath.Within(v.git.GitDir, path) {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	concerned := hostpath.NewSet(names)
	wanted := func(name []byte) bool { return len(concerned.Holders(string(name))) > 0 }
	before, after := v.readIndex(oldIndex, wanted), v.readIndex(newIndex, wanted)
	if after == nil {
		return nil
	}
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

// duringCheckout notes a refusal that leaves a checkout incomplete. It reports whether the change is to be made all the
// same: git would give up half way if it could not make a folder, and an empty one does no harm.
func (g *Guard) duringCheckout(change protocol.Change, refusal error) bool {
	v := g.view
	denial, denied := errors.AsType[*policy.Denial](refusal)
	name, inside := v.inWorkspace(change.Path)
	if !denied || !inside || denial.Path != change.Path || slices.Contains(strings.Split(policy.Fold(name), "/"), ".git") ||
		!v.CheckWrite(change.Path).Allowed || !hostpath.Exists(filepath.Join(v.git.GitDir, "index.lock")) {
		return false
	}
	if change.Op == protocol.Mkdir {
		return !slices.Contains(git.Names(), policy.Fold(path.Base(name)))
	}
	if isFolder(change.Path) {
		return false
	}
	v.updateRecord(func(r *record) {
		maps.DeleteFunc(r.Stale, func(path string, then time.Time) bool { return !modified(path).Equal(then) })
		if len(r.Stale) < maxRecorded {
			r.Stale[change.Path] = modified(change.Path)
		}
	})
	note := inert.Line("sandbox: the checkout is incomplete, since git could not change the protected file " + name +
		"; " + finishing(name))
	if len(g.notes) < maxDenials && !slices.Contains(g.notes, note) {
		g.notes = append(g.notes, note)
	}
	return false
}

func (g *Guard) listed() map[string]git.Entry {
	return g.view.workspace.indexes.candidates(g.view, filepath.Join(g.view.git.GitDir, "index"))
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
			r.Staged = slices.Compact(slices.Sorted(slices.Values(append(r.Staged, added...))))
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
