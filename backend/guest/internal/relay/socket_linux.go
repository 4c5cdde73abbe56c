package relay

import (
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

func socketAddress(place netip.AddrPort) (family int, address unix.Sockaddr) {
	if place.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: place.Addr().As4(), Port: int(place.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: place.Addr().As16(), Port: int(place.Port())}
}

// bind returns a new socket of this kind at place. device may be empty.
func bind(kind int, place netip.AddrPort, device string) (int, error) {
	family, address := socketAddress(place)
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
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

func isInUse(address netip.Addr, port uint16) bool {
	fd, err := bind(unix.SOCK_STREAM, netip.AddrPortFrom(address, port), "")
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == unix.EADDRINUSE //nolint:errorlint // nothing here wraps
}

// A listener can be emptied at a given moment, which one of package net's cannot. Its methods need the Relay's lock.
type listener struct {
	place netip.AddrPort
	fd    int
	file  *os.File
	// take is given each connection, with the lock held.
	take   func(net.Conn)
	closed bool
}

func listen(place netip.AddrPort, device string) (*listener, error) {
	fd, err := bind(unix.SOCK_STREAM, place, device)
	if err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, backlog); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	if place.Port() == 0 {
		name, _ := unix.Getsockname(fd)
		if name, ok := name.(*unix.SockaddrInet4); ok {
			place = netip.AddrPortFrom(place.Addr(), uint16(name.Port))
		}
	}
	return &listener{place: place, fd: fd, file: os.NewFile(uintptr(fd), "listener")}, nil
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
		if conn, err := asConn(fd); err == nil {
			l.take(conn)
		}
	}
	return nil
}

func asConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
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
