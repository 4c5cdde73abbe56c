package guest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

const (
	headerSize = 17
	maxPayload = 256 << 10
)

var errProtocol = errors.New("the sandbox's channel was corrupted")

type frame struct {
	kind    byte
	stream  uint32
	payload []byte
}

// A channel carries frames. Any goroutine may send; only one receives.
type channel struct {
	r  *bufio.Reader
	in []byte

	mu  sync.Mutex
	w   io.Writer
	out []byte
}

func newChannel(rw io.ReadWriter) *channel {
	return &channel{r: bufio.NewReaderSize(rw, 8<<10), w: rw}
}

func (c *channel) send(kind byte, stream uint32, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = fmt.Appendf(c.out[:0], "%c%08x%08x", kind, stream, len(payload)+bytes.Count(payload, []byte{0x10}))
	for part := range bytes.SplitAfterSeq(payload, []byte{0x10}) {
		c.out = append(c.out, part...)
		if len(part) > 0 && part[len(part)-1] == 0x10 {
			c.out = append(c.out, 0)
		}
	}
	_, err := c.w.Write(c.out)
	if cap(c.out) > 2*maxPayload {
		c.out = nil
	}
	return err
}

// receive returns the next frame, whose payload is valid until the next call.
func (c *channel) receive() (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.r, header[:]); err != nil {
		return frame{}, err
	}
	stream, err1 := strconv.ParseUint(string(header[1:9]), 16, 32)
	size, err2 := strconv.ParseUint(string(header[9:]), 16, 32)
	if err1 != nil || err2 != nil || size > maxPayload {
		return frame{}, fmt.Errorf("%w: it carried %q", errProtocol, header[:])
	}
	if int(size) > cap(c.in) {
		c.in = make([]byte, min(2*size, maxPayload))
	}
	payload := c.in[:size]
	_, err := io.ReadFull(c.r, payload)
	return frame{header[0], uint32(stream), payload}, err
}

// fields yields the keys and values in a payload.
func fields(payload []byte) func(yield func(key, value string) bool) {
	return func(yield func(key, value string) bool) {
		for field := range strings.SplitSeq(string(payload), "\x00") {
			if key, value, ok := strings.Cut(field, "="); ok && !yield(key, value) {
				return
			}
		}
	}
}
