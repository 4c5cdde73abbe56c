package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/policy"
)

// Bounds on what one run can make the host remember.
const (
	maxPaths      = 500_000
	maxPathLength = 32 << 10
)

// tickInterval is how often a recorder looks after the files that its run holds open.
const tickInterval = 50 * time.Millisecond

// A Recorder follows one run. It touches no disk until it is told of a change, and what it could not keep, the
// finished run says. It is safe for concurrent use.
//
// To look into a folder that its owner has locked takes a change of mode, which a program must not see. So a recorder
// does that only while the program waits for it, and when the run has ended.
type Recorder struct {
	mu      sync.Mutex
	journal Journal
	header  Header
	files   policy.Files

	step *step
	// steps are those that have ended. They added grown bytes to the disk, and have recorded entries in all.
	steps    Runs
	grown    int64
	recorded int
	// lastChange is zero if nothing has been announced in this step.
	lastChange time.Time
	timer      *time.Timer
	finished   bool
}

// NewID returns an id for a run or a step.
func NewID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // It never fails.
	return hex.EncodeToString(id)
}

// Begin starts to record a run that may change what files lets it.
func (j Journal) Begin(header Header, files policy.Files) *Recorder {
	r := &Recorder{journal: j, header: header, files: files}
	r.step = r.newStep()
	return r
}

// Before keeps what a change is about to replace. What it kept is on the disk when it returns. If it returns an error,
// the change must not be made. Otherwise After must hear what came of it, before the next.
func (r *Recorder) Before(ctx context.Context, change protocol.Change) error {
	if max(len(change.Path), len(change.From)) > maxPathLength {
		return syscall.ENAMETOOLONG
	}
	r.record(func(s *step) {
		s.tree.lends = toRead
		if s.before(ctx, change) && !change.Held {
			r.lastChange = time.Now()
		}
		s.store.flush()
	})
	if ctx.Err() != nil {
		r.After(protocol.Notices{{Change: change, Asked: true, Errno: int(syscall.EINTR)}})
	}
	return ctx.Err()
}

// After hears what came of changes, and of files being closed. It records each path's state at that moment as the
// run's result, so what someone else does to it afterwards is later work, though the run goes on.
func (r *Recorder) After(notices protocol.Notices) { r.after(notices, 0) }

func (r *Recorder) after(notices protocol.Notices, lends fs.FileMode) {
	r.record(func(s *step) {
		s.tree.lends = lends
		for _, notice := range notices {
			if s.after(notice) && !notice.Held {
				r.lastChange = time.Now()
			}
		}
		// A recovery can see for itself that a path is gone, so that can wait for the next question or tick.
		if len(notices) != 1 || notices[0].Op != protocol.Remove || notices[0].Errno != 0 {
			s.store.flush()
		}
	})
}

// Made hears that the host has made, or has failed to make, the changes that it announced, and has closed their files.
func (r *Recorder) Made() { r.after(protocol.Notices{{Asked: true}}, toRead) }

// Do records one change that the host makes.
func (r *Recorder) Do(ctx context.Context, change protocol.Change, do func() error) error {
	err := r.Before(ctx, change)
	if err == nil {
		err = do()
	}
	r.Made()
	return err
}

// Filling says that new paths in a folder will be reported only after they are made. It keeps the folder's names, which
// tell what is new if the run is interrupted before such a report.
func (r *Recorder) Filling(dir string) {
	r.record(func(s *step) {
		s.fill(dir)
		s.store.flush()
	})
}

// Missed records that the run may have changed paths of which the recorder was not told, and why.
func (r *Recorder) Missed(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step.noteMissed(reason)
}

// Aborted records that the run ended so abruptly that its last notices may be missing.
func (r *Recorder) Aborted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step.aborted = true
}

// Finish stores the run, and returns its steps. There is at least one, which may be empty.
func (r *Recorder) Finish() Runs {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		r.finished = true
		if r.timer != nil {
			r.timer.Stop()
		}
		r.step.run.Ended, r.step.tree.lends = time.Now().UTC(), toRead
		r.steps = append(r.steps, r.step.finish(time.Time{}))
	}
	return r.steps
}

// record does some work on the current step, unless the run has finished.
func (r *Recorder) record(work func(*step)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if r.timer == nil {
		r.timer = time.AfterFunc(tickInterval, r.tick)
	}
	s := r.step
	s.tree.refresh()
	work(s)
	s.tree.stopLending()
}

// tick checks the open files, and ends the step if the run has been quiet.
func (r *Recorder) tick() {
	r.record(func(s *step) {
		s.store.renewLock()
		s.checkOpenFiles()
		s.store.flush()
		quiet := !r.lastChange.IsZero() && time.Since(r.lastChange) > r.journal.quiet && len(s.pending) == 0
		if quiet && r.header.Stepped && s.store.logFile != nil && len(s.recorded) > len(s.writing) {
			r.nextStep()
		}
		s.tree.close()
		r.timer.Reset(tickInterval)
	})
}

// nextStep stores what the run has done so far. The files that it has open go on into the next step.
func (r *Recorder) nextStep() {
	lockedAway := func(at *slot) bool { return !at.Settled && r.step.tree.stat(at.path()).Type == unknown }
	if slices.ContainsFunc(r.step.recorded, lockedAway) {
		r.lastChange = time.Now() // The step goes on until what it has done can be seen.
		return
	}
	ended, next := r.step, r.newStep()
	ended.run.Ended = cmp.Or(r.lastChange, next.run.Started).UTC()
	for _, s := range []*step{ended, next} {
		if s.run.StepOf == "" {
			s.run.ID, s.run.StepOf = NewID(), r.header.ID
		}
	}
	next.run.Earlier = ended.run.Earlier + 1
	// The next step's folder shows other processes that the run is alive.
	next.open()
	ended.handOver(next)
	r.grown += ended.growth()
	open := ended.openFiles()
	run := ended.finish(time.Time{})
	if len(run.Entries) == 0 {
		next.run.Earlier--
		next.store.log(logLine{Run: &next.run})
	}
	for path, opens := range open {
		next.before(context.Background(), protocol.Change{Op: protocol.Write, Path: path, Held: true})
		if held := next.find(path); held != nil {
			held.opens = opens
		}
	}
	next.tree.close()
	next.store.flush()
	if r.recorded += len(run.Entries); r.recorded > maxPaths {
		run.Entries, run.Missed = nil, fmt.Sprintf("its steps touched more than %d paths", maxPaths)
	}
	r.step, r.steps, r.lastChange = next, append(r.steps, run), time.Time{}
}
