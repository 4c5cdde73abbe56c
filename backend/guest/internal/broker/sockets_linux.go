package broker

import (
	"encoding/binary"
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// socketPath returns the path in a socket's address, or "" if it has none, as only a Unix one can.
func (r *request) socketPath(address uint64, size int) (string, error) {
	if size <= 2 || size > unix.SizeofSockaddrUnix {
		return "", nil
	}
	data, err := r.call.Read(address, size)
	if err != nil || binary.NativeEndian.Uint16(data) != unix.AF_UNIX {
		return "", err
	}
	return unix.ByteSliceToString(data[2:]), nil
}

func (r *request) bind(fd int, address uint64, size int) error {
	text, err := r.socketPath(address, size)
	if err != nil || text == "" {
		return errContinue
	}
	p, err := r.entryAt(named(0), text)
	switch {
	case err != nil:
		return r.reportMissing(err)
	case p.exists():
		return unix.EADDRINUSE
	case p.slash != "":
		return unix.ENOENT
	}
	change := protocol.Change{Op: protocol.Create, Path: p.path, Mode: unix.S_IFSOCK | 0o777}
	return r.makeEntry(p, change, r.isShared(p), func() error {
		bind := func(socket int) error { return r.bindAt(socket, p, text) }
		socket, err := r.duplicate(fd)
		substituted := err != nil
		if substituted {
			err = r.substitute(fd, bind)
		} else {
			err = bind(socket)
		}
		if err == nil && unix.Fstatat(p.folder, p.name, &p.stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			r.sockets[inodeOf(&p.stat)] = substituted
		}
		return err
	})
}

// bindAt binds a socket at p. Programs tell others the address that getsockname gives, so it is the program's own
// text, unless that leads through a link, which the program could change meanwhile.
func (r *request) bindAt(socket int, p *place, text string) error {
	folder, err := r.borrow(unix.AT_FDCWD)
	if err != nil {
		return err
	}
	current, _ := r.pathOf(folder)
	direct := path.Clean(text) == p.path || !path.IsAbs(text) && path.Join(current, text) == p.path
	if !direct || strings.Contains(text, "..") {
		text = p.path
	}
	if len(text) >= len(unix.RawSockaddrUnix{}.Path) {
		folder, text = p.folder, p.name
	}
	if path.IsAbs(text) && r.config.Root != "" {
		return r.config.Bind(socket, text)
	}
	if text[0] == '@' { // Go would take it for an abstract address.
		text = "./" + text
	}
	// There is no bindat. withUmask keeps a new process from inheriting the folder.
	previous, err := r.closeLater(openPath(unix.AT_FDCWD, "/proc/self/cwd", 0))
	if err == nil {
		err = unix.Fchdir(folder)
	}
	if err != nil {
		return err
	}
	defer unix.Fchdir(previous) //nolint:errcheck // The guest uses no relative path.
	return unix.Bind(socket, &unix.SockaddrUnix{Name: text})
}

// substitute makes a Unix socket like the program's, has it prepared, and puts it in that one's place.
func (r *request) substitute(fd int, prepare func(socket int) error) error {
	info, err := r.readProc("fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		return unix.EBADF
	}
	link, _ := os.Readlink(r.proc("fd/" + strconv.Itoa(fd)))
	table, _ := os.ReadFile(r.proc("net/unix"))
	for line := range strings.Lines(string(table)) {
		const typeColumn, inodeColumn = 4, 6
		columns := strings.Fields(line)
		if len(columns) <= inodeColumn || link != "socket:["+columns[inodeColumn]+"]" {
			continue
		}
		kind, _ := strconv.ParseInt(columns[typeColumn], 16, 0)
		socket, err := r.closeLater(unix.Socket(unix.AF_UNIX, int(kind)|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
		if err == nil {
			err = prepare(socket)
		}
		flags := field(info, "flags", 8)
		switch {
		case errors.Is(err, unix.EAGAIN) && flags&unix.O_NONBLOCK == 0:
			return errBlocked
		case err != nil:
			return err
		}
		_ = unix.SetNonblock(socket, flags&unix.O_NONBLOCK != 0)
		return r.call.ReplaceFD(fd, socket, flags&unix.O_CLOEXEC != 0)
	}
	return unix.ENOTSOCK
}

// connect keeps the program from the sockets that others serve in a mounted folder. Only Landlock, from its ninth
// version on, also stops a program that swaps the address meanwhile, or that sends a datagram without connecting.
func (r *request) connect(fd int, address uint64, size int) error {
	text, err := r.socketPath(address, size)
	if err != nil {
		return err
	}
	if text == "" {
		return errContinue
	}
	p, err := r.fileAt(named(0), text)
	if err != nil {
		return err
	}
	substituted, own := r.sockets[inodeOf(&p.stat)]
	switch {
	case !p.exists():
		return unix.ENOENT
	case !p.is(unix.S_IFSOCK):
		return unix.ECONNREFUSED
	case substituted && r.landlock >= landlockSockets:
		// Landlock takes a substitute for the guest's, and would refuse the program.
		name, err := r.pin(p)
		if err != nil {
			return err
		}
		return r.substitute(fd, func(socket int) error {
			return unix.Connect(socket, &unix.SockaddrUnix{Name: ownLink(name)})
		})
	case own, slices.Contains(r.config.Writable, p.path),
		r.zoneOf(p.path) == scratch && !r.isReadOnly(p) && !r.isShared(p):
		return errContinue
	case r.isLeftOver(p):
		return unix.ECONNREFUSED
	}
	return r.refuse(p.path, unix.EACCES)
}

func (r *request) isShared(p *place) bool {
	return r.config.Shared != "" && hostpath.WithinAsWritten(r.config.Shared, p.path)
}

// isLeftOver reports whether nobody serves a socket any more, which a server checks before it replaces one. The test
// reaches no server: to connect a socket that is connected already fails, but only after the other end was found.
func (r *request) isLeftOver(p *place) bool {
	name, err := r.pin(p)
	if err != nil {
		return false
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	r.temporary = append(r.temporary, pair[:]...)
	return errors.Is(unix.Connect(pair[0], &unix.SockaddrUnix{Name: ownLink(name)}), unix.ECONNREFUSED)
}
