package guest

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	// inputWindow is how far the guest may be given input ahead of what the program has taken.
	inputWindow = 512 << 10
	inputPiece  = 64 << 10
)

// carryInput sends Stdin to the program as fast as that takes it.
func (r *run) carryInput() {
	if !r.hasInput() {
		return
	}
	var ahead atomic.Int64
	taken := make(chan struct{}, 1)
	r.handlers['i'] = func(f frame) error {
		if ahead.Add(-int64(f.stream)) < 0 {
			return fmt.Errorf("%w: it took input that it was never given", errProtocol)
		}
		select {
		case taken <- struct{}{}:
		default:
		}
		return nil
	}

	var readErr error
	r.senders = append(r.senders, func() {
		input := r.Stdin
		if input == nil {
			input = strings.NewReader("")
		}
		piece := make([]byte, inputPiece)
		for readErr == nil {
			for ahead.Load()+inputPiece > inputWindow {
				select {
				case <-taken:
				case <-r.done:
					return
				}
			}
			var n int
			if n, readErr = r.readUnlessDone(input, piece); n > 0 {
				ahead.Add(int64(n))
				_ = r.channel.send('I', 0, piece[:n])
			}
		}
		if !errors.Is(readErr, errRunDone) {
			_ = r.channel.send('I', 0, nil)
		}
	})
	r.atEnd = append(r.atEnd, func() {
		if readErr != nil && !errors.Is(readErr, io.EOF) && !errors.Is(readErr, errRunDone) {
			r.exit.Notes = append(r.exit.Notes, "the program's input was cut short: "+inert.Line(readErr.Error()))
		}
	})
}

var errRunDone = errors.New("the program has ended")

// readUnlessDone is Read, but gives up when the program ends. The buffer must then not be used again.
func (r *run) readUnlessDone(input io.Reader, buffer []byte) (int, error) {
	select {
	case <-r.done:
		return 0, errRunDone
	default:
	}
	var n int
	returned := make(chan error, 1)
	go func() {
		var err error
		n, err = input.Read(buffer)
		returned <- err
	}()
	select {
	case err := <-returned:
		return n, err
	case <-r.done:
		return 0, errRunDone
	}
}

// carrySignals passes on signals, and the sizes that the terminal takes.
func (r *run) carrySignals() {
	if r.Signals != nil {
		sendEach(r, 'S', r.Signals, func(number int) uint32 { return uint32(number) })
	}
	if r.Terminal != nil {
		sendEach(r, 'Z', r.Terminal.Resized, Size.packed)
	}
}

// sendEach sends a frame for each value that comes, with the value as its stream.
func sendEach[T any](r *run, kind byte, values <-chan T, stream func(T) uint32) {
	r.senders = append(r.senders, func() {
		for {
			select {
			case value, open := <-values:
				if !open {
					return
				}
				_ = r.channel.send(kind, stream(value), nil)
			case <-r.done:
				return
			}
		}
	})
}
