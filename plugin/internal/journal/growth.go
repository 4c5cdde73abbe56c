package journal

// A limit must count what a program has locked away, so these measurements lend permissions even while it runs.

// Growth returns how many bytes of the disk the run has added so far, less those that it has freed.
func (r *Recorder) Growth() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.step.tree
	defer t.close()
	defer t.stopLending()
	t.refresh()
	t.lends = toRead
	return r.grown + r.step.growth()
}

func (s *step) growth() int64 {
	var before, after byteCounter
	for _, at := range s.recorded {
		if before.add(at.Before); at.Settled && at.After.Type != folder {
			after.add(at.After)
		} else {
			after.add(s.tree.stat(at.path()))
		}
	}
	return after.bytes - before.bytes
}

// Usage returns how many bytes of the disk a workspace takes.
func Usage(workspace string) int64 {
	t := &tree{roots: []string{workspace}, lends: toRead}
	defer t.close()
	total := byteCounter{}
	_ = t.walk(workspace, func(path string) bool {
		s := t.stat(path)
		total.add(s)
		return s.Type == folder
	})
	return total.bytes
}

// A byteCounter adds up the space that files take, each once however many names it has.
type byteCounter struct {
	bytes int64
	seen  map[inode]bool
}

func (t *byteCounter) add(s state) {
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
