package plugin

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
)

const maxSpill = 64 << 20

// A stream captures stdout or stderr in bounded memory: the head and tail of
// what has not been taken yet, and everything in a spill file.
type stream struct {
	mu         sync.Mutex
	head, tail []byte
	unread     int64
	spill      spill
}

func (r *run) newStreams() (stdout, stderr *stream) {
	open := func(name string) *stream {
		return &stream{spill: spill{outputs: r.session.outputs, owner: r.at.owner, name: name}}
	}
	return open("stdout.txt"), open("stderr.txt")
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spill.write(p)
	s.keep(p)
	return len(p), nil
}

func (s *stream) keep(p []byte) {
	s.unread += int64(len(p))
	n := min(len(p), outputBudget-len(s.head))
	s.head, p = append(s.head, p[:n]...), p[n:]
	s.tail = append(s.tail, p[max(0, len(p)-outputBudget):]...)
	if len(s.tail) > 2*outputBudget {
		s.tail = append(s.tail[:0], s.tail[len(s.tail)-outputBudget:]...)
	}
}

// takeBoth takes what is unread. A stream that is short leaves its share of the
// budget to the other. Unless final, half a character waits for its other half.
func takeBoth(stdout, stderr *stream, final bool) (out, errs output) {
	stdout.mu.Lock()
	share := outputBudget - int(min(stdout.unread, outputBudget/2))
	stdout.mu.Unlock()
	errs = stderr.take(share, final)
	return stdout.take(outputBudget-len(errs.Text), final), errs
}

func (s *stream) take(budget int, final bool) output {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, size := slices.Concat(s.head, s.tail), s.unread
	s.head, s.tail, s.unread = nil, nil, 0
	if !final {
		whole := wholeRunes(kept)
		s.keep(kept[whole:])
		kept, size = kept[:whole], size-s.unread
	}
	// Each byte that is not UTF-8 becomes U+FFFD.
	if text := string([]rune(string(kept))); int64(len(kept)) == size && len(text) <= budget {
		return output{Text: text}
	}

	// Both halves are far from the seam between head and tail.
	half := max(budget-64, 0) / 2
	front, back := 0, len(kept)
	for used := 0; front < back; {
		r, n := utf8.DecodeRune(kept[front:back])
		if used += utf8.RuneLen(r); used > half {
			break
		}
		front += n
	}
	for used := 0; back > front; {
		r, n := utf8.DecodeLastRune(kept[front:back])
		if used += utf8.RuneLen(r); used > half {
			break
		}
		back -= n
	}
	omitted := size - int64(front) - int64(len(kept)-back)
	text := fmt.Sprintf("%s\n[… %d bytes omitted …]\n%s", string([]rune(string(kept[:front]))), omitted, string([]rune(string(kept[back:]))))
	return output{Text: text, Truncated: true, SpillPath: s.spill.publish(), spillCut: s.spill.size > maxSpill}
}

// publishIfLong returns the spill file's path, unless the stream is too short to be cut.
func (s *stream) publishIfLong() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spill.size < 16<<10 && !s.spill.published {
		return ""
	}
	return s.spill.publish()
}

// wholeRunes returns the length of p without a final character that is incomplete.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= max(0, len(p)-3); i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spill.close()
}

// A spill is a stream's exact bytes. It becomes a file only when it has to.
type spill struct {
	outputs *outputs
	owner   fileowner.Owner
	name    string

	pending   []byte
	size      int64
	file      *os.File
	failed    bool
	published bool
}

func (s *spill) write(p []byte) {
	s.pending = append(s.pending, p[:min(int64(len(p)), max(maxSpill-s.size, 0))]...)
	s.size += int64(len(p))
	if len(s.pending) > 2*outputBudget || s.published {
		s.flush()
	}
}

func (s *spill) flush() {
	var err error
	if s.file == nil && !s.failed {
		s.file, err = s.outputs.create(s.name, s.owner)
	}
	if err == nil && !s.failed && len(s.pending) > 0 {
		_, err = s.file.Write(s.pending)
	}
	s.failed = s.failed || err != nil
	s.pending = s.pending[:0]
}

// publish returns the file's path, or "" if it could not be written whole.
func (s *spill) publish() string {
	if s.flush(); s.failed {
		return ""
	}
	s.published = true
	return s.file.Name()
}

func (s *spill) close() {
	if s.file != nil {
		s.outputs.finish(s.file, s.published)
	}
	s.file, s.pending, s.failed = nil, nil, true
}
