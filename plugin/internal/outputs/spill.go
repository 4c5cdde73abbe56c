package outputs

import (
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// maxSpill bounds a spill file.
const maxSpill = 64 << 20

// A spill is a stream's exact bytes. It becomes a file only when it has to, and the file is kept only if a result has
// named it.
type spill struct {
	store *Store
	owner fileowner.Owner
	name  string

	pending   []byte
	size      int64
	file      *file
	failed    bool
	published bool
}

func (s *spill) write(p []byte) {
	room := max(maxSpill-s.size, 0)
	s.pending = append(s.pending, p[:min(int64(len(p)), room)]...)
	s.size += int64(len(p))
	if len(s.pending) > 2*result.OutputBudget || s.published {
		s.flush()
	}
}

func (s *spill) flush() {
	var err error
	if s.file == nil && !s.failed {
		s.file, err = s.store.create(s.name, s.owner)
	}
	if err == nil && !s.failed {
		err = s.file.write(s.pending)
	}
	s.failed = s.failed || err != nil
	s.pending = s.pending[:0]
}

// path returns the file's path once it holds all that was written, or "" if it cannot.
func (s *spill) path() string {
	if s.flush(); s.failed {
		return ""
	}
	return s.file.path()
}

// publish is path for a result.
func (s *spill) publish() string {
	path := s.path()
	s.published = s.published || path != ""
	return path
}

func (s *spill) close() {
	if s.file != nil {
		s.file.finish(s.published)
	}
	s.file, s.pending, s.failed = nil, nil, true
}
