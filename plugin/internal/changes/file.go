package changes

import (
	"context"
	"math"
	"os"
	"sync"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
)

// A File is a file that the host is saving as part of a run. Nothing is at its path until Commit.
type File struct {
	*hostfs.File
	ctx     context.Context
	tracker *Tracker
	path    string
	// replaced is the size of the file whose place it takes, and room is how many more bytes it may have.
	replaced, room int64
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
	f := &File{ctx: ctx, tracker: t, path: real, room: math.MaxInt64, finish: func() {}}
	if t.Limited() {
		if old, err := os.Lstat(real); err == nil {
			f.replaced = old.Size()
		}
		f.room = max(t.allowance(), 0) + f.replaced
	}
	t.makingFolders(ctx, real)
	if f.File, err = t.view.Create(real); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) Write(p []byte) (int, error) {
	if f.room -= int64(len(p)); f.room < 0 {
		return 0, f.tooLarge()
	}
	return f.File.Write(p)
}

// Commit puts the file in place. operation is "create" or "update".
func (f *File) Commit() (path, operation string, err error) {
	defer f.Abort()
	// Others may have been saving at the same time. What has been written of this file is in the workspace already.
	if q := f.tracker.quota; q.Limited() && q.workspace != "" && q.allowance() > 0 {
		if journal.Usage(q.workspace)-f.replaced > q.limit {
			return "", "", f.tooLarge()
		}
	}
	f.tracker.Changing(f.ctx, f.path)
	if err := f.ctx.Err(); err != nil {
		return "", "", err
	}
	return f.File.Commit()
}

// Abort removes whatever was not committed. It may be called at any time.
func (f *File) Abort() {
	f.File.Abort()
	f.finish()
}

func (f *File) tooLarge() error {
	return refusal.TooLarge.Errorf("the file does not fit in the disk limit of %s; delete something, "+
		"or ask the operator to raise --disk", units.BytesSize(float64(f.tracker.limit)))
}
