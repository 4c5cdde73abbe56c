package relay

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const backlog = 1024

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func isLocalhost(address netip.Addr) bool {
	return address == localhost || address == netip.IPv6Loopback()
}

func socketAddress(endpoint netip.AddrPort) (family int, address unix.Sockaddr) {
	if endpoint.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: endpoint.Addr().As4(), Port: int(endpoint.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: endpoint.Addr().As16(), Port: int(endpoint.Port())}
}

// bind returns a new socket of this kind at endpoint. device may be empty.
func (r *Relay) bind(kind int, endpoint netip.AddrPort, device string) (int, error) {
	family, address := socketAddress(endpoint)
	fd, err := r.socket(family, kind)
	if err != nil {
		return -1, err
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if device != "" {
		_ = unix.BindToDevice(fd, device)
	}
	if err := unix.Bind(fd, address); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (r *Relay) isInUse(address netip.Addr, port uint16) bool {
	fd, err := r.bind(unix.SOCK_STREAM, netip.AddrPortFrom(address, port), "")
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == unix.EADDRINUSE //nolint:errorlint // nothing here wraps
}

// A listener can be emptied at a given moment, which one of package net's cannot. Its methods need the Relay's lock.
type listener struct {
	endpoint netip.AddrPort
	fd       int
	file     *os.File
	// take is given each connection, with the lock held.
	take   func(net.Conn)
	closed bool
}

func (r *Relay) listen(endpoint netip.AddrPort, device string) (*listener, error) {
	fd, err := r.bind(unix.SOCK_STREAM, endpoint, device)
	if err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, backlog); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	if endpoint.Port() == 0 {
		name, _ := unix.Getsockname(fd)
		endpoint = netip.AddrPortFrom(endpoint.Addr(), port(name))
	}
	return &listener{endpoint: endpoint, fd: fd, file: os.NewFile(uintptr(fd), "listener")}, nil
}

// acceptFrom accepts in the background until the listener is closed.
func (r *Relay) acceptFrom(l *listener) {
	// The poller holds a descriptor open while a callback runs, so ours takes no lock. It only waits.
	raw, _ := l.file.SyscallConn()
	readable := func(fd uintptr) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n != 0
	}
	go func() {
		for raw.Read(readable) == nil {
			r.mu.Lock()
			err := l.acceptAll()
			r.mu.Unlock()
			if err == unix.EMFILE { //nolint:errorlint // nothing here wraps
				time.Sleep(10 * time.Millisecond)
			}
		}
	}()
}

// acceptAll returns why there are no more connections to accept.
func (l *listener) acceptAll() error {
	for !l.closed {
		fd, _, err := unix.Accept4(l.fd, unix.SOCK_CLOEXEC)
		if err != nil {
			return err
		}
		if conn, err := asConn(os.NewFile(uintptr(fd), "socket")); err == nil {
			l.take(conn)
		}
	}
	return nil
}

// dial connects a new socket to an endpoint in the sandbox.
func (r *Relay) dial(endpoint netip.AddrPort) (*os.File, error) {
	family, address := socketAddress(endpoint)
	fd, err := r.socket(family, unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "socket")
	_ = file.SetWriteDeadline(time.Now().Add(time.Second))
	raw, _ := file.SyscallConn()
	late := raw.Write(func(uintptr) bool {
		err = unix.Connect(fd, address)
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	})
	// A port that nobody listens on can be the one that the kernel picks for the client.
	own, _ := unix.Getsockname(fd)
	if late != nil || err != nil && !errors.Is(err, unix.EISCONN) || port(own) == endpoint.Port() {
		return nil, errors.Join(unix.ECONNREFUSED, file.Close())
	}
	return file, nil
}

func port(address unix.Sockaddr) uint16 {
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		return uint16(address.Port)
	case *unix.SockaddrInet6:
		return uint16(address.Port)
	}
	return 0
}

func asConn(file *os.File) (net.Conn, error) {
	defer file.Close()
	return net.FileConn(file)
}

func (l *listener) close() {
	l.closed = true
	_ = l.file.Close()
}

func (l *listener) inode() string {
	var stat unix.Stat_t
	_ = unix.Fstat(l.fd, &stat)
	return strconv.FormatUint(stat.Ino, 10)
}
