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

func (b *reorderBuffer) put(number int, text []byte) (err error) {
	if b.paused || number != b.next {
		err = b.hold(number, text)
	} else {
		_, err = b.out.Write(text)
		b.next++
	}
	for ; err == nil && !b.paused && b.isWaiting(b.next); b.next++ {
		err = b.release(b.next)
	}
	if len(b.waiting) == 0 {
		b.overflowSize = 0
	}
	return err
}

func (b *reorderBuffer) isWaiting(number int) bool {
	_, found := b.waiting[number]
	return found
}

func (b *reorderBuffer) hold(number int, text []byte) error {
	if b.waiting == nil {
		b.waiting = map[int]waiting{}
	}
	var err error
	if b.held+len(text) > maxHeld {
		if err = b.spill(number, text); err == nil {
			return nil
		}
	}
	// Even if the file has failed, which ends the batch, the answer is not lost.
	b.waiting[number] = waiting{text: text}
	b.held += len(text)
	return err
}

func (b *reorderBuffer) spill(number int, text []byte) (err error) {
	if b.overflow == nil {
		if b.overflow, err = os.CreateTemp("", "glovebox-batch-"); err != nil {
			return err
		}
	}
	if _, err := b.overflow.WriteAt(text, b.overflowSize); err != nil {
		return err
	}
	b.waiting[number] = waiting{offset: b.overflowSize, size: int64(len(text))}
	b.overflowSize += int64(len(text))
	return nil
}

func (b *reorderBuffer) release(number int) error {
	answer := b.waiting[number]
	delete(b.waiting, number)
	b.held -= len(answer.text)
	if answer.text == nil {
		answer.text = make([]byte, answer.size)
		if _, err := b.overflow.ReadAt(answer.text, answer.offset); err != nil {
			return err
		}
	}
	_, err := b.out.Write(answer.text)
	return err
}

// close writes what still waits, as after an interrupt, in order but with gaps.
func (b *reorderBuffer) close() error {
	if b.overflow != nil {
		defer discard(b.overflow)
	}
	if b.paused {
		return nil
	}
	for _, number := range slices.Sorted(maps.Keys(b.waiting)) {
		if err := b.release(number); err != nil {
			return err
		}
	}
	return nil
}

func discard(temporary *os.File) {
	_ = temporary.Close()
	_ = os.Remove(temporary.Name())
}
