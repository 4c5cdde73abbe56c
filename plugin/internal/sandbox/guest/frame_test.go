package guest

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSentFramesNeverHoldPodmansDetachKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var wire bytes.Buffer
	c := newChannel(&wire)
	for range 2000 {
		payload := make([]byte, random.IntN(8))
		for i := range payload {
			payload[i] = "\x00\x10\x11a"[random.IntN(4)]
		}
		err := c.send('D', 0x1011, payload)
		if sent := wire.Bytes(); err != nil || bytes.Contains(sent, []byte{0x10, 0x11}) || sent[len(sent)-1] == 0x10 {
			t.Fatalf("%q went as %q: %v", payload, sent, err)
		}
		f, err := c.receive()
		if err != nil || !bytes.Equal(bytes.ReplaceAll(f.payload, []byte{0x10, 0}, []byte{0x10}), payload) {
			t.Fatalf("%q came as %+v: %v", payload, f, err)
		}
	}
}
