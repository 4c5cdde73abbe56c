package gate

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Splice copies from in to server and from server to conn, until both ways have ended or either has failed.
// It closes server. It passes a reset on, so that neither side takes a stream that was cut for a whole one.
func Splice(ctx context.Context, conn Conn, in io.Reader, server io.ReadWriteCloser) {
	defer server.Close()
	abort := func() { server.Close(); conn.Close() }
	uploaded := make(chan struct{})
	// The kernel tells of a reset only once, to a read or to a write.
	var serverReset atomic.Bool
	defer context.AfterFunc(ctx, func() {
		// What a program wrote just before it ended is still delivered.
		select {
		case <-uploaded:
		case <-time.After(lingerTime):
			_ = reset(server)
		}
		abort()
	})()
	defer func() { <-uploaded }()
	go func() {
		defer close(uploaded)
		// After a failed write, the server's last words may still be unread.
		readErr, writeErr := pump(server, in)
		serverReset.Store(errors.Is(writeErr, syscall.ECONNRESET))
		if readErr != nil {
			if errors.Is(readErr, syscall.ECONNRESET) {
				_ = reset(server)
			}
			abort()
		}
		_ = closeWrite(server)
	}()
	switch readErr, writeErr := pump(conn, server); {
	case readErr != nil || serverReset.Load():
		_ = reset(conn)
		abort()
	case writeErr != nil:
		abort()
	default:
		_ = conn.CloseWrite()
	}
}

// pump copies until EOF or an error. Its buffer starts small and grows once
// the stream fills it, so that idle tunnels cost little.
func pump(dst io.Writer, src io.Reader) (readErr, writeErr error) {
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
		if n == len(buf) && n < copyBuffer {
			buf = make([]byte, 4*n)
		}
	}
}

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// reset closes conn so that its peer gets an error, if it is of a kind that can do that.
func reset(conn io.Closer) error {
	switch conn := conn.(type) {
	case interface{ Reset() error }:
		return conn.Reset()
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	}
	return conn.Close()
}
