package journal

// Growth returns how many bytes of the disk the run has added so far, less those that it has freed.
func (r *Recorder) Growth() int64 {
	r.mu.Lock()
	grown, measured := r.grown, r.step.footprint()
	r.mu.Unlock()
	return grown + growth(r.files.Write, measured)
}

// A footprint is what a step knows of the space that its paths take.
type footprint struct {
	before, after byteCounter
	// unsettled are the paths that have to be looked at.
	unsettled []string
}

func (s *step) footprint() (e footprint) {
	for _, at := range s.recorded {
		if e.before.add(at.Before); at.Settled && at.After.Type != folder {
			e.after.add(at.After)
		} else {
			e.unsettled = append(e.unsettled, at.path())
		}
	}
	return e
}

func growth(roots []string, e footprint) int64 {
	t := &tree{roots: roots}
	defer t.close()
	for _, path := range e.unsettled {
		e.after.add(t.stat(path))
	}
	return e.after.bytes - e.before.bytes
}

// Usage returns how many bytes of the disk a workspace takes.
func Usage(workspace string) int64 {
	t := &tree{roots: []string{workspace}, need: toRead}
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
