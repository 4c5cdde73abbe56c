package outputs

import (
	"io"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// A Capture takes a program's two streams. It is safe for concurrent use, and must be closed.
type Capture struct{ Stdout, Stderr *Stream }

// NewCapture returns a Capture whose spill files belong to owner.
func (s *Store) NewCapture(owner fileowner.Owner) Capture {
	return Capture{
		Stdout: &Stream{spill: spill{store: s, owner: owner, name: "stdout.txt"}},
		Stderr: &Stream{spill: spill{store: s, owner: owner, name: "stderr.txt"}},
	}
}

// Take returns what has not been taken yet, in at most budget bytes, of which a short stream leaves its share to the
// other. Unless the program has ended, half a character waits for its other half.
func (c Capture) Take(budget int, ended bool) (stdout, stderr result.Output) {
	c.Stdout.mu.Lock()
	forStdout := int(min(c.Stdout.unread.size, int64(budget/2)))
	c.Stdout.mu.Unlock()
	stderr = c.Stderr.take(budget-forStdout, ended)
	return c.Stdout.take(budget-len(stderr.Text), ended), stderr
}

// Rewind makes everything unread again.
func (c Capture) Rewind() {
	for _, s := range []*Stream{c.Stdout, c.Stderr} {
		s.mu.Lock()
		s.unread = excerpt{slices.Clone(s.whole.head), slices.Clone(s.whole.tail), s.whole.size}
		s.mu.Unlock()
	}
}

// Close removes the spill files that no result has named.
func (c Capture) Close() {
	for _, s := range []*Stream{c.Stdout, c.Stderr} {
		s.mu.Lock()
		s.spill.close()
		s.mu.Unlock()
	}
}

// A Stream holds stdout or stderr in bounded memory. Writing to it never fails.
type Stream struct {
	mu            sync.Mutex
	whole, unread excerpt
	spill         spill
	followers     []*io.PipeWriter
}

func (s *Stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	s.spill.write(p)
	s.whole.write(p)
	s.unread.write(p)
	followers := slices.Clone(s.followers)
	s.mu.Unlock()
	for _, follower := range followers {
		_, _ = follower.Write(p) // It fails once the search has ended.
	}
	return len(p), nil
}

func (s *Stream) take(budget int, ended bool) result.Output {
	s.mu.Lock()
	defer s.mu.Unlock()
	var held []byte
	if !ended {
		held = s.unread.halfCharacter()
	}
	text, cut := s.unread.text(budget, len(held))
	s.unread = excerpt{}
	s.unread.write(held)
	if !cut {
		return result.Output{Text: text}
	}
	return result.Output{Text: text, Truncated: true, SpillPath: s.spill.publish(), SpillCut: s.spill.size > maxSpill}
}

// SpillPathIfLong returns the spill file's path, unless the stream is too short for any reader to cut.
func (s *Stream) SpillPathIfLong() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spill.size < 16<<10 && !s.spill.published {
		return ""
	}
	return s.spill.publish()
}
