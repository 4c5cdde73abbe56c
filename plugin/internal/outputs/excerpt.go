package outputs

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// An excerpt holds the start and the end of some bytes: enough of each to fill a result.
type excerpt struct {
	head, tail []byte
	// size counts the bytes in the middle too.
	size int64
}

func (e *excerpt) write(p []byte) {
	const keep = result.OutputBudget
	e.size += int64(len(p))
	n := min(len(p), keep-len(e.head))
	e.head, p = append(e.head, p[:n]...), p[n:]
	e.tail = append(e.tail, p[max(0, len(p)-keep):]...)
	if len(e.tail) > 2*keep {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keep:]...)
	}
}

func (e *excerpt) bytes() []byte { return slices.Concat(e.head, e.tail) }

// halfCharacter returns the bytes at the end that begin a character but do not complete it.
func (e *excerpt) halfCharacter() []byte {
	kept := e.bytes()
	for i := len(kept) - 1; i >= max(0, len(kept)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(kept[i]) && !utf8.FullRune(kept[i:]) {
			return kept[i:]
		}
	}
	return nil
}

// text returns at most budget bytes of valid UTF-8, leaving out the last few bytes, and the middle if it must.
func (e *excerpt) text(budget, leaveOut int) (text string, cut bool) {
	kept, size := e.bytes(), e.size-int64(leaveOut)
	kept = kept[:len(kept)-leaveOut]
	if text := decode(kept); int64(len(kept)) == size && len(text) <= budget {
		return text, false
	}

	// Both halves are far from the seam between head and tail.
	const markerSize = 64
	half := max(budget-markerSize, 0) / 2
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
	return fmt.Sprintf("%s\n[… %d bytes omitted …]\n%s", decode(kept[:front]), omitted, decode(kept[back:])), true
}

// decode turns each byte that is not UTF-8 into U+FFFD.
func decode(p []byte) string { return string([]rune(string(p))) }
