// Package splice joins connections and pipes, so that what is written to one comes out of the other.
package splice

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	maxBuffer = 256 << 10
	// Linger is how long what a client sent as it ended may take to be delivered.
	Linger = time.Second
	// resetDelay is how long a reset waits for what was written before it.
	resetDelay = 5 * time.Second
)

// Join copies from in, which reads client, to server and from server to client, until both ways have ended or either
// has failed. It closes server. It passes a reset on, so that neither side takes a stream that was cut for a whole one.
func Join(ctx context.Context, client io.WriteCloser, in io.Reader, server io.ReadWriteCloser) {
	defer server.Close()
	abort := func() { server.Close(); client.Close() }
	uploaded := make(chan struct{})
	// The kernel tells of a reset only once, to a read or to a write.
	var serverReset atomic.Bool
	defer context.AfterFunc(ctx, func() {
		select {
		case <-uploaded:
		case <-time.After(Linger):
			_ = cut(server)
		}
		abort()
	})()
	defer func() { <-uploaded }()
	go func() {
		defer close(uploaded)
		// After a failed write, the server's last words may still be unread.
		readErr, writeErr := Pump(server, in)
		serverReset.Store(errors.Is(writeErr, syscall.ECONNRESET))
		if readErr != nil {
			if errors.Is(readErr, syscall.ECONNRESET) {
				_ = Reset(server)
			}
			abort()
		}
		_ = CloseWrite(server)
	}()
	switch readErr, writeErr := Pump(client, server); {
	case readErr != nil || serverReset.Load():
		_ = Reset(client)
		abort()
	case writeErr != nil:
		abort()
	default:
		_ = CloseWrite(client)
	}
}

// Pump copies until EOF or an error. Its buffer starts small and grows once
// the stream fills it, so that idle tunnels cost little.
func Pump(dst io.Writer, src io.Reader) (readErr, writeErr error) {
	buf := make([]byte, 4<<10)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return nil, err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return err, nil
		}
		if n == len(buf) && n < maxBuffer {
			buf = make([]byte, 4*n)
		}
	}
}

// CloseWrite tells conn's peer that no more will be written. One that has only one direction is closed.
func CloseWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Reset closes conn so that its peer gets what was written and then an error, if it is of a kind that can do that.
func Reset(conn io.Closer) error {
	// A reset discards what the kernel has not yet passed on.
	for deadline := time.Now().Add(resetDelay); hasUnsent(conn) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return cut(conn)
}

func cut(conn io.Closer) error {
	switch conn := conn.(type) {
	case interface{ Reset() error }:
		return conn.Reset()
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	}
	return conn.Close()
}
