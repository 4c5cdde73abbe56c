package journal

import (
	"context"
	"maps"
	"slices"
	"time"
)

// The program waits for a rest, so one reads only so many bytes of new files, and counts some for each of them.
// A file that was there before is always read, which costs no more than its copy did.
const restBudget, costOfAPath = 32 << 20, 16 << 10

// Resting takes the present state of the recorded paths as the run's last word on them, until it announces them again.
// So what someone else then does to them is later work, though the run goes on. The files at open can still be written.
func (r *Recorder) Resting(ctx context.Context, open []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &tree{roots: r.files.Write, need: toRead}
	defer t.close()
	r.findArrivals(t, time.Time{})
	clear(r.whole)
	written := map[inode]bool{}
	for _, path := range open {
		if r.accepts(path) {
			written[t.stat(path).inode()] = true
		}
	}
	budget := int64(restBudget)
	for _, path := range slices.Sorted(maps.Keys(r.awake)) {
		if ctx.Err() != nil {
			return
		}
		e := r.entries[path]
		if e.Before.Type == absent && budget < 0 {
			delete(r.awake, path)
			continue
		}
		present := t.stat(path)
		if e.Before.Type == absent {
			budget -= costOfAPath + min(present.Size, maxDigested)
		}
		if present.Type == file && written[present.inode()] {
			continue
		}
		delete(r.awake, path)
		// A folder changes with what is in it, and a file with its other names, and neither is announced then.
		if present.Type == folder || present.Type == unknown || present.isLinkedFile() || e.Before.isLinkedFile() {
			continue
		}
		// A large database that is opened for every query would be slow to compare each time.
		if present.Size <= maxDigested || !present.untouchedSince(e.After) {
			r.observe(t, e)
		}
		e.rested = true
	}
}

// wake marks a recorded path as one that the run may change.
func (r *Recorder) wake(e *entry) {
	e.rested, r.awake[string(e.Path)] = false, true
}

// superseded reports whether the run left a path as it had found it, and someone else has changed it since.
// The state to go back to is then theirs.
func superseded(t *tree, e entry) bool {
	return e.rested && (!e.changed() || e.incidental()) && !t.stat(string(e.Path)).untouchedSince(e.After)
}

func (s state) untouchedSince(earlier state) bool {
	return s.Type == earlier.Type && s.inode() == earlier.inode() && s.Size == earlier.Size &&
		s.Modified == earlier.Modified && s.touched.Equal(earlier.touched)
}
