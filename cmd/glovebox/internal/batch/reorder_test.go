package batch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// In whatever order answers come, and even if some never do, they are written in theirs and in bounded memory.
func TestReorderProperty(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 20 {
		answers := make([][]byte, 60)
		var got bytes.Buffer
		s := &reorderBuffer{out: &got}
		for i, number := range random.Perm(len(answers))[round%3:] {
			if s.paused = i < round; s.paused && got.Len() > 0 {
				t.Fatal("an answer was written during the pause")
			}
			answers[number] = fmt.Appendf(nil, "%*d\n", random.IntN(100_000), number)
			if err := s.put(number, answers[number]); err != nil || s.held > maxHeld {
				t.Fatalf("%v, with %d bytes held", err, s.held)
			}
		}
		if err := s.close(); err != nil || !bytes.Equal(got.Bytes(), slices.Concat(answers...)) {
			t.Fatalf("round %d: the output is wrong (%v)", round, err)
		}
	}
}
