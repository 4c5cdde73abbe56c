// Package tail keeps the end of a process's output, to quote in an error.
package tail

import (
	"strings"
	"sync"
)

const tailSize = 4096

// A Buffer is a Writer that keeps the last few kilobytes, to quote in an error.
// It is safe for concurrent use.
type Buffer struct {
	mu  sync.Mutex
	buf []byte
}

func (t *Buffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buf = append(t.buf, p[max(0, len(p)-tailSize):]...)
	t.buf = t.buf[max(0, len(t.buf)-tailSize):]
	return len(p), nil
}

func (t *Buffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.buf), "\uFFFD"))
}
