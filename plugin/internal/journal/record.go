package journal

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// Bounds on what one run can make the host remember.
const (
	maxPaths      = 500_000
	maxPathLength = 8192
)

// A Recorder follows one run. It touches no disk until it is told of a path, and it never fails: what it could not
// keep, the finished Run says. It is safe for concurrent use.
type Recorder struct {
	mu    sync.Mutex
	run   Run
	files policy.Files
	index hostfs.Index
	store *store

	entries map[string]*entry
	// awake holds the paths that have been announced since the run last rested, or were open then.
	awake map[string]bool
	// whole holds the paths of which everything below was recorded, so that anything else found there is new.
	whole map[string]bool
	// filling holds, for each folder that the run is filling, the names that it had before.
	filling map[string][]name
	// cut says that word of some new paths may never have come.
	cut bool
	// linked holds files that have names which are not recorded yet. What is written under one name shows under all.
	linked map[inode]*linkedFile
}

type linkedFile struct {
	first  entry
	unseen uint64
}

// Begin starts to record a run that may change what files lets it.
func (j Journal) Begin(header Header, files policy.Files) *Recorder {
	if header.Unguarded {
		files.Protected = nil
	}
	return &Recorder{
		run:     Run{Version: version, Header: header, Workspace: name(j.workspace), Started: time.Now().UTC()},
		files:   files,
		index:   hostfs.NewIndex(files),
		filling: map[string][]name{},
		store:   &store{journal: j},
		entries: map[string]*entry{},
		awake:   map[string]bool{},
		whole:   map[string]bool{},
		linked:  map[inode]*linkedFile{},
	}
}

// Changing keeps what is at path, which is about to be made, written, removed or given another mode or time.
func (r *Recorder) Changing(ctx context.Context, path string) {
	r.record([]string{path}, func(t *tree, path string) { r.capture(ctx, t, path) })
}

// Moving keeps path and everything below it, which is about to be renamed or to have something renamed onto it.
func (r *Recorder) Moving(ctx context.Context, path string) {
	r.record([]string{path}, func(t *tree, path string) {
		r.capture(ctx, t, path)
		if r.whole[path] || r.entries[path] == nil {
			return
		}
		err := t.walk(path, func(below string) bool {
			if ctx.Err() != nil || !r.accepts(below) {
				return false
			}
			r.capture(ctx, t, below)
			return true
		})
		if err != nil {
			r.miss(fmt.Sprintf("a renamed folder could not be read (%v)", err))
		} else if ctx.Err() == nil && len(r.entries) < maxPaths {
			r.whole[path] = true
			r.store.log(logLine{Whole: name(path)})
		}
	})
}

// Filling prepares for word of new paths in a folder to come late, through Created. Should the run be interrupted
// before it comes, the names kept here tell which are new.
func (r *Recorder) Filling(path string) {
	r.record([]string{path}, func(t *tree, path string) {
		names, err := t.names(path)
		if _, again := r.filling[path]; again || err != nil {
			return
		}
		line := logLine{Filling: name(path)}
		for _, base := range names {
			line.Names = append(line.Names, name(base))
		}
		r.filling[path] = line.Names
		r.store.log(line)
	})
}

// Created records paths at which there was nothing. They may have been made already.
func (r *Recorder) Created(paths []string) {
	r.record(paths, func(_ *tree, path string) {
		if e := r.entries[path]; e != nil {
			r.wake(e)
		} else {
			r.add(entry{Path: name(path)})
		}
	})
}

// Missed records that the run may have changed paths of which the recorder was not told, and why.
func (r *Recorder) Missed(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.miss(reason)
}

// Cut records that the run ended so abruptly that some calls of Created may be missing.
func (r *Recorder) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = true
}

func (r *Recorder) miss(reason string) {
	if r.run.Missed == "" {
		r.run.Missed = reason
	}
}

// record calls keep for each path that the run may change. What keep logged is on the disk when it returns.
func (r *Recorder) record(paths []string, keep func(t *tree, path string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &tree{roots: r.files.Write, need: toRead}
	defer t.close()
	for _, path := range paths {
		if r.accepts(path) {
			r.store.open(r.run, r.files)
			keep(t, path)
		}
	}
	r.store.flush()
}

func (r *Recorder) accepts(path string) bool {
	if path != filepath.Clean(path) || topOf(r.files.Write, path) == "" ||
		!r.index.Around(r.files, path).CheckWrite(path).Allowed {
		return false
	}
	if len(r.entries) >= maxPaths || len(path) > maxPathLength {
		r.miss(fmt.Sprintf("it touched more than %d paths, or one of over %d bytes", maxPaths, maxPathLength))
		return false
	}
	return true
}

func (r *Recorder) add(e entry) {
	r.entries[string(e.Path)] = &e
	r.wake(&e)
	r.store.log(logLine{Entry: &e})
}

// capture records the present state of path, unless an earlier one is known.
func (r *Recorder) capture(ctx context.Context, t *tree, path string) {
	isNew := r.isNew(path)
	// Making or removing a path changes the time of its folder.
	if dir := filepath.Dir(path); !isNew && r.entries[dir] == nil && r.accepts(dir) {
		if before := t.stat(dir); before.Type == folder {
			r.add(entry{Path: name(dir), Before: before})
		}
	}
	if old := r.entries[path]; old != nil {
		if !superseded(t, *old) {
			r.wake(old)
			return
		}
		defer func() {
			if r.entries[path] != old {
				r.store.dropCopy(*old)
			}
		}()
	}
	if isNew {
		r.add(entry{Path: name(path)})
		return
	}
	e := entry{Path: name(path), Before: t.stat(path)}
	if e.Before.Type == file && !r.adoptLinked(&e) {
		if err := r.store.keepCopy(ctx, t, &e); errors.Is(err, errStopped) {
			return // The run is over, and was never allowed to go on to this change.
		}
		if e.Before.Links > 1 {
			r.linked[e.Before.inode()] = &linkedFile{first: e, unseen: e.Before.Links - 1}
		}
	}
	r.add(e)
}

// isNew reports whether the folders above path show that there was nothing at it before the run.
func (r *Recorder) isNew(path string) bool {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		above := r.entries[dir]
		if above != nil && above.Before.Type != unknown && (above.Before.Type != folder || r.whole[dir]) {
			return true
		}
	}
	return false
}

// adoptLinked gives e the earlier state of its file, if that was recorded under another name.
func (r *Recorder) adoptLinked(e *entry) bool {
	id := e.Before.inode()
	known := r.linked[id]
	if known == nil {
		return false
	}
	e.Before, e.Copy = known.first.Before, known.first.Copy
	// Once every name has been seen the file may be gone, and its number given to another.
	if known.unseen--; known.unseen == 0 {
		delete(r.linked, id)
	}
	return true
}
