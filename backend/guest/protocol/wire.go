package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// ErrCorrupt means that the other end broke the rules.
var ErrCorrupt = errors.New("the sandbox's channel was corrupted")

// A frame's header is its kind, what comes with it, and then three numbers: id, re and the payload's length.
const headerSize = 14

// The kinds of frame. Those before firstBody belong to the stream that id names.
const (
	streamData   byte = iota + 1
	streamWindow      // re more bytes may be sent
	streamEnd         // no more data
	streamClose
	streamReset
	firstBody
)

// What may come with a message.
const (
	withNothing byte = iota
	withDescriptor
	withStream // whose number is the frame's id
)

type frame struct {
	kind, with byte
	id, re     uint32
	payload    []byte
}

// A wire carries frames. Any goroutine may send; only one receives.
type wire struct {
	r          *bufio.Reader
	in         []byte
	maxPayload int
	// socket is set if descriptors can cross.
	socket *socket

	mu  sync.Mutex
	w   io.Writer
	out bytes.Buffer
}

// send writes a frame whose payload is f's, or else the encoding of body. file may be nil.
func (w *wire) send(f frame, body any, file *os.File) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var header [headerSize]byte
	w.out.Reset()
	w.out.Write(header[:])
	w.out.Write(f.payload)
	if body != nil {
		if err := encoding().MarshalToBuffer(body, &w.out); err != nil {
			return err
		}
	}
	data := w.out.Bytes()
	data[0], data[1] = f.kind, f.with
	binary.BigEndian.PutUint32(data[2:], f.id)
	binary.BigEndian.PutUint32(data[6:], f.re)
	binary.BigEndian.PutUint32(data[10:], uint32(len(data)-headerSize))
	if len(data) > maxFromGuest {
		w.out = bytes.Buffer{}
	}
	if file != nil {
		return w.socket.writeWith(data, file)
	}
	_, err := w.w.Write(data)
	return err
}

// receive returns the next frame, whose payload is valid until the next call.
func (w *wire) receive() (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(w.r, header[:]); err != nil {
		return frame{}, err
	}
	number := func(at int) uint32 { return binary.BigEndian.Uint32(header[at:]) }
	f, size := frame{kind: header[0], with: header[1], id: number(2), re: number(6)}, number(10)
	if f.with > withStream || uint64(size) > uint64(w.maxPayload) {
		return f, fmt.Errorf("%w: it carried %q", ErrCorrupt, header[:])
	}
	if f.payload = w.in; int(size) > cap(w.in) {
		if f.payload = make([]byte, size); size <= maxFromGuest {
			w.in = f.payload
		}
	}
	f.payload = f.payload[:size]
	_, err := io.ReadFull(w.r, f.payload)
	return f, err
}

// Podman detaches when it finds escape and then 0x11 on a container's stdin. So on stdio, the host follows each
// escape with a zero.
const escape = 0x10

type escapingWriter struct{ io.Writer }

func (w escapingWriter) Write(p []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(p, []byte{escape}, []byte{escape, 0}))
	return len(p), err
}

type unescapingReader struct {
	io.Reader
	// escaped says that the next byte is an added one.
	escaped bool
}

func (r *unescapingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	kept := p[:0]
	for part := range bytes.SplitAfterSeq(p[:n], []byte{escape}) {
		if len(part) == 0 {
			continue
		}
		if r.escaped {
			part = part[1:]
		}
		kept, r.escaped = append(kept, part...), bytes.HasSuffix(part, []byte{escape})
	}
	return len(kept), err
}
