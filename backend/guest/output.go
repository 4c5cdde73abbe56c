package guest

import (
	"errors"
	"os"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// Most programs print little, so a buffer starts small.
	smallBuffer, largeBuffer = 1 << 10, 64 << 10
	// bulk is how much of a pipeline's stdout passes through the guest before the host is given the pipe.
	bulk = 1 << 20
	// maxDrain is the most that a pipe can hold. It bounds a flush while a thread prints without end.
	maxDrain = 1 << 20
)

// An output is a pipe or terminal that the program writes to.
type output struct {
	file   *os.File
	stderr bool
	// stopped is closed when forward has done.
	stopped chan struct{}
}

// forward sends what the program writes to the host, in the background, until flush is called.
func (o *output) forward(link *protocol.Peer, mayHandOver bool) {
	o.stopped = make(chan struct{})
	_ = o.file.SetReadDeadline(time.Time{})
	go func() {
		defer close(o.stopped)
		buffer, total := make([]byte, smallBuffer), 0
		send := func(n int) bool {
			data := buffer[:n]
			if total += n; n == smallBuffer && len(buffer) == smallBuffer {
				buffer = make([]byte, largeBuffer)
			}
			return n > 0 && link.Send(protocol.Output{Stderr: o.stderr, Data: data}) == nil
		}
		for !mayHandOver || total < bulk {
			n, err := o.file.Read(buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				for total = 0; total < maxDrain && send(readNow(o.file, buffer)); {
				}
			}
			if !send(n) {
				return
			}
		}
		_ = link.Post(protocol.Message{Body: protocol.Descriptor{Number: protocol.Stdout}, Conn: o.file})
	}()
}

// flush returns when what has been written so far is sent.
func (o *output) flush() {
	var timeout <-chan time.Time
	if errors.Is(o.file.SetReadDeadline(time.Now()), os.ErrNoDeadline) {
		timeout = time.After(500 * time.Millisecond) // A descendant that escaped may hold the other end.
	}
	select {
	case <-o.stopped:
	case <-timeout:
	}
}
