package changes

import (
	"context"
	"os"
	"sync"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
)

// A Space shares a tenant's disk limit among the files that are being saved at one time. One that would pass the limit
// is removed under the lock, so it never costs another its place. The zero value is ready to use.
type Space struct {
	mu sync.Mutex
	// used is what the workspace holds, unfinished files included.
	used int64
}

// A File is a file that the host is saving as part of a run. Nothing is at its path until Commit.
type File struct {
	*hostfs.File
	ctx     context.Context
	tracker *Tracker
	path    string
	// size is what has been written, and replaced is the size of the file whose place it takes.
	size, replaced int64
	// finish ends a run that is this file alone.
	finish func()
}

// Save is Create for a run that is this file alone. The run ends, and is noted in record, with Commit or Abort.
func (t *Tracker) Save(ctx context.Context, path string, record *audit.Record) (*File, error) {
	f, err := t.Create(ctx, path)
	if err != nil {
		t.Finish()
		return nil, err
	}
	f.finish = sync.OnceFunc(func() { t.FinishIn(record) })
	return f, nil
}

// FinishIn finishes a run that has no result of its own, and notes it in the audit log.
func (t *Tracker) FinishIn(record *audit.Record) {
	effects, _ := t.Finish()
	record.SetChanges(t.runID, effects.Counts)
}

// Create starts to save a file that programs may write.
func (t *Tracker) Create(ctx context.Context, path string) (*File, error) {
	real, err := t.view.CheckCreate(path)
	if err != nil {
		return nil, err
	}
	f := &File{ctx: ctx, tracker: t, path: real, finish: func() {}}
	if t.Limited() {
		if old, err := os.Lstat(real); err == nil {
			f.replaced = old.Size()
		}
		t.space.mu.Lock()
		f.measure()
		t.space.mu.Unlock()
	}
	if err := t.makingFolders(ctx, real); err != nil {
		return nil, err
	}
	if f.File, err = t.view.Create(real); err != nil {
		return nil, err
	}
	return f, nil
}

// measure counts a tenant's workspace again, since programs and other replicas write there too. Anyone else's file has
// the whole limit to itself.
func (f *File) measure() {
	if t := f.tracker; t.workspace != "" {
		t.space.used = journal.Usage(t.workspace)
	}
}

// grow counts more bytes, and drops the file unless it still fits. One that is no larger than the file that it replaces
// always does, so a full workspace can be mended. The caller holds the Space's lock.
func (f *File) grow(bytes int64) error {
	space := f.tracker.space
	f.size, space.used = f.size+bytes, space.used+bytes
	if f.size <= f.replaced || space.used-f.replaced <= f.tracker.limit {
		return nil
	}
	f.drop()
	return f.tooLarge()
}

func (f *File) drop() {
	f.File.Abort()
	f.tracker.space.used -= f.size
	f.size = 0
}

func (f *File) Write(p []byte) (int, error) {
	if t := f.tracker; t.Limited() {
		t.space.mu.Lock()
		defer t.space.mu.Unlock()
		if err := f.grow(int64(len(p))); err != nil {
			return 0, err
		}
	}
	return f.File.Write(p)
}

// Commit puts the file in place. operation is "create" or "update".
func (f *File) Commit() (path, operation string, err error) {
	defer f.Abort()
	if t := f.tracker; t.Limited() {
		t.space.mu.Lock()
		defer t.space.mu.Unlock()
		f.measure()
		if err := f.grow(0); err != nil {
			return "", "", err
		}
	}
	err = f.tracker.Do(f.ctx, protocol.Change{Op: protocol.Rename, Path: f.path}, func() (err error) {
		path, operation, err = f.File.Commit()
		return err
	})
	if err == nil {
		f.size = f.replaced // That is what Abort gives back.
	}
	return path, operation, err
}

// Abort removes whatever was not committed. It may be called at any time.
func (f *File) Abort() {
	f.tracker.space.mu.Lock()
	f.drop()
	f.tracker.space.mu.Unlock()
	f.tracker.Made() // Only now is it known whether its folders stay.
	f.finish()
}

func (f *File) tooLarge() error {
	return refusal.TooLarge.Errorf("the file does not fit in the disk limit of %s; delete something, "+
		"or ask the operator to raise --disk", units.BytesSize(float64(f.tracker.limit)))
}
