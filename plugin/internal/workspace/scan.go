package workspace

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/policy"
)

// The scan runs before every call, so it is bounded.
const (
	scanDepth   = 2
	scanFolders = 4096   // at each depth
	scanEntries = 20_000 // in one folder
	// worthSaving is the number of entries that takes longer to list than the saved listings take to load.
	worthSaving = 2000
	// worthWatching is the number of folders past which the kernel is asked to tell of changes. What is found then
	// serves for watchedAge at most, since it hears nothing of another machine's changes to a shared disk.
	worthWatching = 64
	watchedAge    = 2 * time.Second
)

// A scanner finds the files that may hold secrets, and the nested repositories, near the top of the workspace. It lists
// a folder again only if that has changed, and among many it learns which from the kernel, so a call costs the same
// however large the workspace is.
type scanner struct {
	mu       sync.Mutex
	listings map[string]listing
	loaded   map[string]bool
	// last is what the last scan found, and events tells whether that still holds.
	last   findings
	events *notifier
}

// A listing is what matters of one folder's entries.
type listing struct {
	Modified time.Time
	// Names are of what may hold secrets or is obeyed.
	Names, Folders []string `json:",omitempty"`
	Repository     bool     `json:",omitempty"`
	Cut            bool     `json:",omitempty"`
}

type findings struct {
	candidates, repositories []string
	incomplete               bool

	// scope is the workspace and what is unseen in it. If all the folders are watched, watched says since when.
	scope   []string
	folders int
	watched time.Time
}

func (s *scanner) scan(v View) (found findings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found.scope = slices.Concat([]string{v.Root}, v.files.Hidden, v.files.Private)
	again := slices.Equal(found.scope, s.last.scope)
	if s.isQuiet() && again {
		return s.last
	}
	if again && s.last.folders > worthWatching {
		found.watched = time.Now()
	}
	saved := filepath.Join(v.recordDir(), "listings.json")
	s.load(saved)
	seen, listed := map[string]listing{}, 0
	level, unseen := []string{v.Root}, map[string]bool{}
	for _, path := range found.scope[1:] {
		unseen[path] = true
	}
	for depth := range scanDepth + 1 {
		var next []string
		for _, dir := range level {
			if !found.watched.IsZero() && !s.events.watch(dir, folderChanges) {
				found.watched = time.Time{}
			}
			l, read := s.list(dir)
			seen[dir], listed = l, listed+read
			found.incomplete = found.incomplete || l.Cut
			if l.Repository && depth > 0 {
				found.repositories = append(found.repositories, dir)
			}
			for _, name := range l.Names {
				if policy.MayHoldSecrets(name) {
					found.candidates = append(found.candidates, filepath.Join(dir, name))
				}
			}
			for i := 0; i < len(l.Folders) && depth < scanDepth; i++ {
				if len(next) == scanFolders {
					found.incomplete = true
					break
				}
				if sub := filepath.Join(dir, l.Folders[i]); !unseen[sub] {
					next = append(next, sub)
				}
			}
		}
		level = next
	}
	if listed > worthSaving {
		data, _ := json.Marshal(seen)
		_ = writeWhole(saved, data, 0o600) // The next process would only have to list them again.
	}
	if len(s.listings) > 4*scanFolders {
		s.listings = seen
	}
	found.folders = len(seen)
	s.last = found
	return found
}

// isQuiet reports whether nothing that matters has happened in the folders of the last scan.
func (s *scanner) isQuiet() bool {
	if s.events == nil {
		s.events = &notifier{}
		runtime.AddCleanup(s, (*notifier).close, s.events)
	}
	quiet := time.Since(s.last.watched) < watchedAge
	s.events.take(func(_, file string) {
		quiet = quiet && file != "" && file != ".git" && file != "HEAD" && !policy.MayHoldSecrets(file)
	})
	return quiet
}

// load takes in what an earlier process saved, since each command at a console is a process of its own.
func (s *scanner) load(path string) {
	if s.listings == nil {
		s.listings, s.loaded = map[string]listing{}, map[string]bool{}
	}
	if !s.loaded[path] {
		var saved map[string]listing
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &saved) == nil {
			maps.Copy(s.listings, saved)
		}
		s.loaded[path] = true
	}
}

// names returns the Names of one folder.
func (s *scanner) names(dir string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, _ := s.list(dir)
	return l.Names
}

// list also returns how many entries it had to read. What it finds are only names, which are opened by other means.
func (s *scanner) list(dir string) (l listing, read int) {
	info, err := os.Lstat(dir)
	if err != nil || !info.IsDir() {
		return l, 0
	}
	if old, known := s.listings[dir]; known && old.Modified.Equal(info.ModTime()) {
		return old, 0
	}
	// With the final dot, a FIFO in the folder's place fails and cannot block.
	folder, err := os.Open(dir + string(filepath.Separator) + ".")
	if err != nil {
		return l, 0
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(scanEntries)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git", name == "HEAD":
			l.Repository = true
		case entry.IsDir() && name != "node_modules":
			l.Folders = append(l.Folders, name)
		case name[0] == '.' && policy.MayHoldSecrets(name), filepath.Ext(name) == ".code-workspace":
			l.Names = append(l.Names, name)
		}
	}
	if l.Cut = len(entries) == scanEntries; l.Cut {
		l.Names = append(l.Names, ".env", ".env.local", ".env.production", ".npmrc", ".pypirc", ".netrc")
	}
	slices.Sort(l.Folders)
	slices.Sort(l.Names)
	if isSettled(info) {
		l.Modified = info.ModTime()
	}
	s.listings[dir] = l
	return l, len(entries)
}

// isSettled reports whether another change to a file is sure to give it another time. Some file systems count seconds.
func isSettled(info fs.FileInfo) bool {
	if info.ModTime().Nanosecond() == 0 {
		return time.Since(info.ModTime()) > 2*time.Second
	}
	return time.Since(info.ModTime()) > 20*time.Millisecond
}
