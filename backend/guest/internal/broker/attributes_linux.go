package broker

import (
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// existing resolves a file whose attributes are to change.
func (r *request) existing(l location) (*place, error) {
	p, err := r.file(l)
	if err == nil && !p.exists() {
		return nil, unix.ENOENT
	}
	return p, err
}

// setAttr changes an attribute of p. call gets a name in r.procSelfFD that leads to it, even if it is a link.
func (r *request) setAttr(p *place, change protocol.Change, call func(name string) error) error {
	name, err := r.pin(p)
	if err != nil {
		return err
	}
	zone := r.zoneOf(p.path)
	if p.unlinked() || r.config.Mounts && hostpath.WithinAsWritten("/dev/pts", p.path) {
		zone = scratch // None of these is a file of the host's.
	} else if zone == outside {
		return r.checkWritable(p, zone, nil)
	}
	change.Op, change.Path = protocol.SetAttr, p.path
	return r.change(p, zone, change, func() error { return call(name) })
}

// isOwnWritable reports whether p is the program's own file in a writable mount. To set what that has already, as
// chmod -R and tar mostly do, then succeeds with no question.
func (r *request) isOwnWritable(p *place) bool {
	return int(p.stat.Uid) == os.Geteuid() && r.zoneOf(p.path) == writable
}

func (r *request) chmod(l location, mode uint32) error {
	p, err := r.existing(l)
	switch mode &= 0o7777; {
	case err != nil:
		return err
	case p.is(unix.S_IFLNK):
		return unix.EOPNOTSUPP
	case p.is(unix.S_IFDIR):
		mode &^= unix.S_ISUID
	default:
		mode &^= setID
	}
	if mode == p.stat.Mode&0o7777 && r.isOwnWritable(p) {
		return nil
	}
	return r.setAttr(p, protocol.Change{Attr: "mode", Mode: mode}, func(name string) error {
		return unix.Fchmodat(r.procSelfFD, name, mode, 0)
	})
}

func (r *request) chown(l location, uid, gid uint64) error {
	p, err := r.existing(l)
	if err != nil {
		return err
	}
	keeps := func(id uint64, now uint32) bool { return int32(id) == -1 || uint32(id) == now }
	if keeps(uid, p.stat.Uid) && keeps(gid, p.stat.Gid) && p.stat.Mode&setID == 0 && r.isOwnWritable(p) {
		return nil
	}
	return r.setAttr(p, protocol.Change{Attr: "owner"}, func(name string) error {
		err := unix.Fchownat(r.procSelfFD, name, int(int32(uid)), int(int32(gid)), 0)
		if errors.Is(err, unix.EINVAL) {
			return unix.EPERM // The user namespace lacks that id. Outside, the user would lack the right.
		}
		return err
	})
}

// setTimes takes the address of two times. Each is a number of seconds and, unless unit is a second, one of units.
func (r *request) setTimes(l location, address uint64, unit time.Duration) error {
	times, err := r.readTimes(address, unit)
	if err != nil {
		return err
	}
	if times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return nil
	}
	if l.address == 0 && l.fd != unix.AT_FDCWD {
		if l.byDescriptor = true; l.flags != 0 {
			return unix.EINVAL
		}
	}
	p, err := r.existing(l)
	if err != nil {
		return err
	}
	if times == nil && p.is(unix.S_IFCHR) && r.zoneOf(p.path) == outside {
		return nil // Scripts touch /dev/null, which may be the host's.
	}
	return r.setAttr(p, protocol.Change{Attr: "times"}, func(name string) error {
		fd, _ := strconv.Atoi(name)
		return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH)
	})
}

func (r *request) readTimes(address uint64, unit time.Duration) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	size := 16
	if unit == time.Second {
		size = 8
	}
	data, err := r.call.Read(address, 2*size)
	if err != nil {
		return nil, err
	}
	times := make([]unix.Timespec, 2)
	for i := range times {
		times[i].Sec = int64(binary.NativeEndian.Uint64(data[i*size:]))
		if unit == time.Second {
			continue
		}
		fraction := binary.NativeEndian.Uint64(data[i*size+8:])
		if unit == time.Microsecond && fraction >= 1e6 {
			return nil, unix.EINVAL
		}
		times[i].Nsec = int64(fraction) * int64(unit)
	}
	return times, nil
}

func (r *request) setXattr(l location, nameAt, valueAt, size uint64, flags uint32) error {
	const maxSize = 64 << 10
	if size > maxSize {
		return unix.E2BIG
	}
	value, err := r.call.Read(valueAt, int(size))
	if err != nil {
		return err
	}
	set := func(file, name string) error { return unix.Setxattr(file, name, value, int(flags)) }
	return r.changeXattr(l, nameAt, set)
}

func (r *request) changeXattr(l location, nameAt uint64, call func(file, name string) error) error {
	name, err := r.readString(nameAt)
	if errors.Is(err, unix.ENAMETOOLONG) || err == nil && (name == "" || len(name) > 255) {
		return unix.ERANGE
	} else if err != nil {
		return err
	}
	p, err := r.existing(l)
	if err != nil {
		return err
	}
	return r.setAttr(p, protocol.Change{Attr: "xattr"}, func(fd string) error { return call(ownLink(fd), name) })
}

// ownLink returns a path that leads to what one of the guest's descriptors is open on.
func ownLink(fd string) string { return "/proc/self/fd/" + fd }
