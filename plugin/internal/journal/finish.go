package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Finish compares the recorded paths with the disk, and files the run if it changed any. Call it once, when nothing
// of the run can write any more.
func (r *Recorder) Finish() Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.run.Ended = time.Now().UTC()
	r.compare(time.Time{})
	r.store.file(&r.run)
	return r.run
}

// compare fills in the run's entries. What was touched after a deadline that is set is not the run's work.
func (r *Recorder) compare(deadline time.Time) {
	t := &tree{roots: r.files.Write, need: toRead}
	defer t.close()
	if r.cut {
		r.findUnannounced(t, deadline)
	}
	r.findArrivals(t, deadline)
	r.findOtherNames(t)
	// An undo changes the time of each folder that it works in, so those are kept even if the run did not.
	workedIn := map[string]bool{}
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(r.entries))) {
		e := *r.entries[path]
		if !e.rested {
			r.observe(t, &e)
		}
		if !e.changed() {
			if e.Before.Modified == e.After.Modified && !workedIn[path] {
				continue
			}
			e.Copy = 0
		} else {
			workedIn[filepath.Dir(path)] = true
			if late(e.After, deadline) {
				e.After = state{Type: unknown}
			}
		}
		if e.lost() && !e.incidental() && r.run.Irreversible == "" {
			cause := cmp.Or(r.store.uncopied[path], errors.New("no copy could be made"))
			r.run.Irreversible = fmt.Sprintf("the earlier %s was not kept: %v", path, cause)
		}
		r.run.Entries = append(r.run.Entries, e)
	}
	slices.Reverse(r.run.Entries)
}

// observe gives an entry the present state of its path.
func (r *Recorder) observe(t *tree, e *entry) {
	e.After = t.examine(string(e.Path))
	e.Intact = e.Before.Type == file && r.intact(t, *e)
}

// late leaves folders out, since anyone's work in one touches it.
func late(s state, deadline time.Time) bool {
	return !deadline.IsZero() && s.Type != folder && s.touched.After(deadline)
}

// findUnannounced records the new paths of which word was still on its way. They can lie only in folders that the
// run was filling, or that it made.
func (r *Recorder) findUnannounced(t *tree, deadline time.Time) {
	for dir, earlier := range r.filling {
		slices.Sort(earlier)
		names, _ := t.names(dir)
		for _, base := range names {
			if _, old := slices.BinarySearch(earlier, name(base)); !old {
				r.addArrival(t, filepath.Join(dir, base), deadline)
			}
		}
	}
	for path, e := range r.entries {
		if e.Before.Type != folder && e.Before.Type != unknown {
			r.whole[path] = true
		}
	}
}

// addArrival records a path as new, unless it is recorded already. It reports whether the path is the run's.
func (r *Recorder) addArrival(t *tree, path string, deadline time.Time) bool {
	if r.entries[path] == nil && r.accepts(path) && (deadline.IsZero() || !t.stat(path).touched.After(deadline)) {
		r.entries[path] = &entry{Path: name(path)}
	}
	if r.entries[path] == nil {
		return false
	}
	r.wake(r.entries[path])
	return true
}

// findArrivals records what came into the workspace inside a renamed folder.
func (r *Recorder) findArrivals(t *tree, deadline time.Time) {
	walked := map[string]bool{}
	for _, top := range slices.Sorted(maps.Keys(r.whole)) {
		if walked[top] {
			continue
		}
		err := t.walk(top, func(path string) bool {
			walked[path] = true
			return r.addArrival(t, path, deadline)
		})
		if err != nil {
			r.miss(fmt.Sprintf("a renamed folder could not be read (%v)", err))
		}
	}
}

// findOtherNames records the names, which nobody announced, of files that were changed in place under another.
// Only a walk can find them, so this alone takes longer in a larger workspace.
func (r *Recorder) findOtherNames(t *tree) {
	changed := map[inode]entry{}
	for id, known := range r.linked {
		e := known.first
		e.After = t.examine(string(e.Path))
		if e.Intact = r.intact(t, e); e.After.inode() == id && e.changed() {
			changed[id] = known.first
		}
	}
	for _, root := range r.files.Write {
		if len(changed) == 0 || topOf(r.files.Write, root) != root {
			continue
		}
		_ = t.walk(root, func(path string) bool {
			present := t.stat(path)
			if first, found := changed[present.inode()]; found && r.entries[path] == nil && r.accepts(path) {
				r.entries[path] = &entry{Path: name(path), Before: first.Before, Copy: first.Copy}
			}
			return present.Type == folder && r.accepts(path)
		})
	}
}

// intact reports whether a file has the contents that it had.
func (r *Recorder) intact(t *tree, e entry) bool {
	switch before, after := e.Before, e.After; {
	case after.Type != file || after.Size != before.Size:
		return false
	case before.SHA256 != "" && after.SHA256 != "":
		return before.SHA256 == after.SHA256
	case e.Copy == 0:
		return before.inode() == after.inode() && before.Modified == after.Modified
	}
	return t.startsCopy(string(e.Path), copyPath(r.store.dir, e.Copy))
}

// startsCopy reports whether the file at path holds all of a copy, or the start of it.
func (t *tree) startsCopy(path, kept string) bool {
	present, err := t.openFile(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer present.Close()
	earlier, err := os.Open(kept)
	if err != nil {
		return false
	}
	defer earlier.Close()
	got, want := make([]byte, 256<<10), make([]byte, 256<<10)
	for {
		n, err := present.Read(got)
		if n == 0 {
			return errors.Is(err, io.EOF)
		}
		if _, err := io.ReadFull(earlier, want[:n]); err != nil || !bytes.Equal(got[:n], want[:n]) {
			return false
		}
	}
}
