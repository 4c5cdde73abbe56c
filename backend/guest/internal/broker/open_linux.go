package broker

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// setID are the bits that no file may get, since the host would run it as their owner.
const setID = unix.S_ISUID | unix.S_ISGID

// openHow is open for openat2, whose flags are in the program's memory.
func (r *request) openHow(l location, address, size uint64) error {
	if r.landlock == landlockRename {
		return unix.ENOSYS // They could come to say O_TRUNC after the call has gone on.
	}
	if size < unix.SizeofOpenHow || size > 4096 {
		return errContinue // It fails.
	}
	data, err := r.call.Read(address, int(size))
	if err != nil {
		return r.continueIfUnreadable(err)
	}
	word := binary.NativeEndian.Uint64
	how := unix.OpenHow{Flags: word(data), Mode: word(data[8:]), Resolve: word(data[16:])}
	if how.Flags&filter.Writing == 0 {
		return errContinue
	}
	if slices.ContainsFunc(data[unix.SizeofOpenHow:], func(b byte) bool { return b != 0 }) {
		return unix.E2BIG
	}
	// The kernel checks the flags before it finds that the path is empty.
	if _, err := unix.Openat2(-1, "", &how); !errors.Is(err, unix.ENOENT) {
		return err
	}
	l.resolve = how.Resolve
	return r.open(l, int(how.Flags), uint32(how.Mode))
}

// continueIfUnreadable lets a program that the guest may not read, because its file is only executable, open what
// Landlock allows it.
func (r *request) continueIfUnreadable(err error) error {
	if r.landlock != 0 && errors.Is(err, unix.EACCES) {
		return errContinue
	}
	return err
}

func (r *request) open(l location, flags int, mode uint32) error {
	if flags&unix.O_PATH != 0 {
		return errContinue
	}
	if flags&unix.O_TMPFILE != 0 {
		if _, err := unix.Openat(-1, "", flags, 0); !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	r.openFlags = flags
	writes := flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR
	r.escapesLandlock = r.landlock == landlockRename && flags&unix.O_TRUNC != 0 && !writes
	creates := flags&unix.O_CREAT != 0
	exclusive := creates && flags&unix.O_EXCL != 0
	if exclusive || flags&unix.O_NOFOLLOW != 0 {
		l.flags = unix.AT_SYMLINK_NOFOLLOW
	}
	text, err := r.readString(l.address)
	if err != nil {
		return r.continueIfUnreadable(err)
	}
	p, err := r.fileAt(l, text)
	switch {
	case err != nil:
		return r.reportMissing(err)
	case creates && p.slash != "" && (!exclusive || !p.isDots()):
		return unix.EISDIR
	case !p.exists() && !creates:
		return unix.ENOENT
	case !p.exists():
		err := r.create(p, flags, mode)
		if errors.Is(err, unix.EEXIST) && !exclusive {
			return errBlocked // Someone else has just made it.
		}
		return err
	case exclusive && (r.run == nil || p.path != r.run.keptByHost):
		return unix.EEXIST
	case flags&unix.O_DIRECTORY != 0 && !p.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return r.createUnnamed(p, flags, mode)
	case p.is(unix.S_IFDIR):
		return unix.EISDIR
	case p.is(unix.S_IFLNK):
		return unix.ELOOP
	case flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY:
		return errContinue // All that it could change is to make the file, which is there.
	case !p.is(unix.S_IFREG):
		// What is written to a device or a FIFO changes no file.
		if r.zoneOf(p.path) < enclosing {
			return errContinue
		}
		return r.reopen(p, flags)
	case r.isTouch(p, flags):
		return r.reopen(p, flags&^unix.O_ACCMODE)
	}
	return r.write(p, flags&unix.O_TRUNC != 0, func() error { return r.reopen(p, flags) })
}

// isTouch reports whether GNU touch is opening p, which it does only to set the times. If it got a descriptor that
// can write, the host would have to copy the file first.
func (r *request) isTouch(p *place, flags int) bool {
	if flags != unix.O_WRONLY|unix.O_CREAT|unix.O_NOCTTY|unix.O_NONBLOCK || r.zoneOf(p.path) != writable {
		return false
	}
	name, _ := r.readProc("comm")
	return name == "touch\n" && unix.Faccessat(p.folder, p.name, unix.R_OK|unix.W_OK, 0) == nil
}

func (r *request) create(p *place, flags int, mode uint32) error {
	change := protocol.Change{Op: protocol.Create, Path: p.path, Mode: unix.S_IFREG | mode&0o7777&^setID}
	err := r.makeEntry(p, change, mode&setID != 0, func() (err error) {
		r.result, err = unix.Openat(p.folder, p.name, flags|unix.O_EXCL|unix.O_CLOEXEC, change.Mode)
		return err
	})
	if err == nil {
		r.noteWriter(p)
	}
	return err
}

func (r *request) createUnnamed(p *place, flags int, mode uint32) error {
	zone := r.zoneOf(p.path)
	folder, err := r.pin(p)
	if err != nil {
		return err
	}
	if err := r.checkWritable(p, zone, unix.Faccessat(r.procSelfFD, folder, unix.W_OK|unix.X_OK, 0)); err != nil {
		return err
	}
	if zone == scratch && mode&setID == 0 {
		return errContinue
	}
	if zone == writable {
		r.countUnnamed()
	}
	return r.withUmask(func() (err error) {
		r.result, err = unix.Openat(r.procSelfFD, folder, flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, mode&^setID)
		return err
	})
}

// write changes what the regular file at p holds.
func (r *request) write(p *place, truncates bool, call func() error) error {
	zone := r.zoneOf(p.path)
	switch {
	case zone < enclosing && (p.unlinked() || hostpath.WithinAsWritten("/proc", p.path)) && !r.escapesLandlock:
		return errContinue
	case p.unlinked():
		return call()
	}
	if err := r.checkWritable(p, zone, unix.Faccessat(p.folder, p.name, unix.W_OK, 0)); err != nil {
		return err
	}
	if zone == scratch && !r.escapesLandlock {
		return errContinue
	}
	err := r.change(p, zone, protocol.Change{Op: protocol.Write, Path: p.path, Truncates: truncates}, call)
	if err == nil {
		r.noteWriter(p)
	}
	return err
}

// reopen opens the file that is at p, without ever blocking.
func (r *request) reopen(p *place, flags int) error {
	name, err := r.pin(p)
	if err != nil {
		return err
	}
	const done = unix.O_CREAT | unix.O_NOFOLLOW
	fd, err := unix.Openat(r.procSelfFD, name, flags&^done|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if flags&unix.O_NONBLOCK == 0 {
		// Someone holds a lease on the file, or the FIFO has no reader yet.
		if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.ENXIO) && p.is(unix.S_IFIFO) {
			return errBlocked
		}
		if err == nil {
			err = unix.SetNonblock(fd, false)
		}
	}
	if err == nil && p.stat.Mode&setID != 0 && flags&unix.O_ACCMODE != unix.O_RDONLY {
		// The kernel clears these at a write, but not at one through a mapping.
		err = unix.Fchmod(fd, p.stat.Mode&^setID)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	r.result = fd
	return nil
}

// noteWriter notes that the program can write to the file at p from now on.
func (r *request) noteWriter(p *place) {
	var stat unix.Stat_t
	if unix.Fstat(r.result, &stat) == nil && len(p.path) >= unix.PathMax {
		r.addAlias(&stat, p.path)
	}
	if r.zoneOf(p.path) == writable {
		r.writing[p.path], r.run.latest, r.run.latestPath = true, inodeOf(&stat), p.path
	}
}

func (r *request) truncate(l location, size int64) error {
	if size < 0 {
		return unix.EINVAL
	}
	r.escapesLandlock = r.landlock == landlockRename
	p, err := r.file(l)
	switch {
	case err != nil:
		return r.reportMissing(err)
	case !p.exists():
		return unix.ENOENT
	case p.is(unix.S_IFDIR):
		return unix.EISDIR
	case !p.is(unix.S_IFREG):
		return unix.EINVAL
	}
	return r.write(p, size == 0, func() error {
		limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
		_ = unix.Prlimit(r.call.Pid, unix.RLIMIT_FSIZE, nil, &limit)
		if size > p.stat.Size && uint64(size) > limit.Cur {
			return unix.EFBIG
		}
		if err := r.reopen(p, unix.O_WRONLY); err != nil {
			return err
		}
		fd, _ := r.closeLater(r.result, nil)
		r.result = -1
		return unix.Ftruncate(fd, size)
	})
}
