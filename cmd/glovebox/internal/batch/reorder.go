package batch

import (
	"io"
	"maps"
	"os"
	"slices"
)

// maxHeld bounds the bytes of the answers that wait in memory. More wait in a temporary file.
const maxHeld = 1 << 20

// A reorderBuffer writes numbered answers in their order, however they arrive. So a slow line holds up only the writing
// of those after it, and not their running.
type reorderBuffer struct {
	out io.Writer
	// paused holds every answer back. If it is still set at close, none is written.
	paused bool
	// next is the number whose turn it is.
	next    int
	waiting map[int]waiting
	held    int

	overflow     *os.File
	overflowSize int64
}

// A waiting answer is text, or else that many bytes at an offset in the overflow file.
type waiting struct {
	text         []byte
	offset, size int64
}

func (s *reorderBuffer) put(number int, text []byte) (err error) {
	if s.paused || number != s.next {
		err = s.hold(number, text)
	} else {
		_, err = s.out.Write(text)
		s.next++
	}
	for ; err == nil && !s.paused && s.isWaiting(s.next); s.next++ {
		err = s.release(s.next)
	}
	if len(s.waiting) == 0 {
		s.overflowSize = 0
	}
	return err
}

func (s *reorderBuffer) isWaiting(number int) bool {
	_, found := s.waiting[number]
	return found
}

func (s *reorderBuffer) hold(number int, text []byte) error {
	if s.waiting == nil {
		s.waiting = map[int]waiting{}
	}
	var err error
	if s.held+len(text) > maxHeld {
		if err = s.spill(number, text); err == nil {
			return nil
		}
	}
	// Even if the file has failed, which ends the batch, the answer is not lost.
	s.waiting[number] = waiting{text: text}
	s.held += len(text)
	return err
}

func (s *reorderBuffer) spill(number int, text []byte) (err error) {
	if s.overflow == nil {
		if s.overflow, err = os.CreateTemp("", "glovebox-batch-"); err != nil {
			return err
		}
	}
	if _, err := s.overflow.WriteAt(text, s.overflowSize); err != nil {
		return err
	}
	s.waiting[number] = waiting{offset: s.overflowSize, size: int64(len(text))}
	s.overflowSize += int64(len(text))
	return nil
}

func (s *reorderBuffer) release(number int) error {
	answer := s.waiting[number]
	delete(s.waiting, number)
	s.held -= len(answer.text)
	if answer.text == nil {
		answer.text = make([]byte, answer.size)
		if _, err := s.overflow.ReadAt(answer.text, answer.offset); err != nil {
			return err
		}
	}
	_, err := s.out.Write(answer.text)
	return err
}

// close writes what still waits, as after an interrupt, in order but with gaps.
func (s *reorderBuffer) close() error {
	if s.overflow != nil {
		defer discard(s.overflow)
	}
	if s.paused {
		return nil
	}
	for _, number := range slices.Sorted(maps.Keys(s.waiting)) {
		if err := s.release(number); err != nil {
			return err
		}
	}
	return nil
}

func discard(temporary *os.File) {
	_ = temporary.Close()
	_ = os.Remove(temporary.Name())
}
