package journal

import (
	"maps"
	"slices"
)

// Growth returns how many bytes of the disk the run has added so far, less those that it has freed.
func (r *Recorder) Growth() int64 {
	r.mu.Lock()
	paths := slices.Sorted(maps.Keys(r.entries))
	whole := slices.Sorted(maps.Keys(r.whole))
	earlier := tally{}
	for _, e := range r.entries {
		earlier.add(e.Before)
	}
	r.mu.Unlock()

	t := &tree{roots: r.files.Write}
	defer t.close()
	present, counted := tally{}, map[string]bool{}
	count := func(path string) bool {
		s := t.stat(path)
		if !counted[path] {
			counted[path] = true
			present.add(s)
		}
		return s.Type == folder
	}
	for _, path := range whole {
		if !counted[path] && count(path) {
			_ = t.walk(path, count)
		}
	}
	for _, path := range paths {
		if !counted[path] {
			count(path)
		}
	}
	return present.bytes - earlier.bytes
}

// Usage returns how many bytes of the disk a workspace takes.
func Usage(workspace string) int64 {
	t := &tree{roots: []string{workspace}, need: toRead}
	defer t.close()
	total := tally{}
	_ = t.walk(workspace, func(path string) bool {
		s := t.stat(path)
		total.add(s)
		return s.Type == folder
	})
	return total.bytes
}

// A tally adds up the space that files take, each once however many names it has.
type tally struct {
	bytes int64
	seen  map[inode]bool
}

func (t *tally) add(s state) {
	if s.isLinkedFile() {
		if t.seen[s.inode()] {
			return
		}
		if t.seen == nil {
			t.seen = map[inode]bool{}
		}
		t.seen[s.inode()] = true
	}
	t.bytes += s.allocated
}
