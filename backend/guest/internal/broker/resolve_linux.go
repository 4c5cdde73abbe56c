package broker

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many symbolic links the kernel follows in one path.
const maxLinks = 40

// A location is how a call names a file.
type location struct {
	// fd is where a relative path starts, or with byDescriptor the file itself.
	fd           int
	byDescriptor bool
	// address is where the program has the path.
	address uint64
	// flags may have AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
	flags uint32
	// resolve has openat2's RESOLVE_ flags.
	resolve uint64
}

func at(fd, address uint64) location { return location{fd: int(int32(fd)), address: address} }

func named(address uint64) location { return location{fd: unix.AT_FDCWD, address: address} }

func descriptor(fd uint64) location { return location{fd: int(int32(fd)), byDescriptor: true} }

func (l location) with(flags uint64) location {
	l.flags = uint32(flags)
	return l
}

// A place is a name in an open folder. Nothing need be there.
type place struct {
	folder int
	name   string
	// slash is "/" if the program's path ended in one.
	slash string
	// path is absolute and clean, with no link before its last name.
	path string
	// stat is zero if nothing is there.
	stat unix.Stat_t
	// nameless says that the file was reached through a descriptor, and is no longer at path, or never had one.
	// folder and name are then those of the broker's own descriptor for it, in /proc.
	nameless bool
}

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

func (p *place) exists() bool { return p.stat.Mode != 0 }

func (p *place) is(kind uint32) bool { return p.stat.Mode&unix.S_IFMT == kind }

// isDots reports whether the path ended in a name that no call can make, move or remove.
func (p *place) isDots() bool { return p.name == "." || p.name == ".." }

// unlinked reports whether the file is in no folder at all, as a pipe or a deleted file is.
func (p *place) unlinked() bool { return p.nameless && (p.stat.Nlink == 0 || !path.IsAbs(p.path)) }

func openPath(folder int, name string, flags int) (int, error) {
	return unix.Openat(folder, name, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
}

// pin opens what is at p, and returns the name in r.procSelfFD that leads to it and no further.
func (r *request) pin(p *place) (string, error) {
	if p.folder == r.procSelfFD {
		return p.name, nil
	}
	fd, err := r.closeLater(openPath(p.folder, p.name, unix.O_NOFOLLOW))
	return strconv.Itoa(fd), err
}

// entry resolves a name that is to be made, moved or removed. A link at its end is never followed.
func (r *request) entry(l location) (*place, error) {
	text, err := r.readString(l.address)
	if err != nil {
		return nil, err
	}
	return r.entryAt(l, text)
}

func (r *request) entryAt(l location, text string) (*place, error) {
	start, err := r.start(l, text)
	if err != nil {
		return nil, err
	}
	return r.lookup(start, text, l.resolve)
}

// file resolves a path to the file that it means.
func (r *request) file(l location) (*place, error) {
	if l.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return nil, unix.EINVAL
	}
	if l.byDescriptor {
		return r.placeOf(r.borrowOpen(l.fd))
	}
	text, err := r.readString(l.address)
	if err != nil {
		return nil, err
	}
	if text == "" && l.flags&unix.AT_EMPTY_PATH != 0 {
		return r.placeOf(r.borrow(l.fd))
	}
	return r.fileAt(l, text)
}

func (r *request) fileAt(l location, text string) (*place, error) {
	start, err := r.start(l, text)
	if err != nil {
		return nil, err
	}
	for range maxLinks + 1 {
		p, err := r.lookup(start, text, l.resolve)
		if err != nil {
			return nil, err
		}
		if p.slash != "" && r.openFlags&unix.O_CREAT != 0 {
			return p, nil // Whatever is there, it cannot be created.
		}
		if p.is(unix.S_IFLNK) && (l.flags&unix.AT_SYMLINK_NOFOLLOW == 0 || p.slash != "") {
			target, magic, err := r.readLink(p.folder, p.name)
			switch {
			case err != nil:
				return nil, err
			case l.resolve&unix.RESOLVE_NO_SYMLINKS != 0, magic && l.resolve != 0:
				return nil, unix.ELOOP
			case !magic:
				if folder, _, _ := split(text); !path.IsAbs(target) {
					target = folder + target
				}
				text = target + p.slash
				continue
			}
			slash := p.slash
			if p, err = r.placeOf(r.closeLater(openPath(p.folder, p.name, 0))); err != nil {
				return nil, err
			}
			p.slash = slash
		}
		if p.slash != "" && p.exists() && !p.is(unix.S_IFDIR) {
			return nil, unix.ENOTDIR
		}
		return p, nil
	}
	return nil, unix.ELOOP
}

// start returns the folder from which text is resolved.
func (r *request) start(l location, text string) (int, error) {
	switch {
	case text == "":
		return -1, unix.ENOENT
	case path.IsAbs(text) && l.resolve&unix.RESOLVE_IN_ROOT == 0:
		return r.rootFD, nil
	}
	return r.borrow(l.fd)
}

// split cuts a path into its folder, which is empty or ends in a slash, its last name, and a slash that ends it.
func split(text string) (folder, name, slash string) {
	trimmed := strings.TrimRight(text, "/")
	if trimmed == "" {
		return "/", ".", ""
	}
	folder, name = path.Split(trimmed)
	return folder, name, text[len(trimmed):min(len(trimmed)+1, len(text))]
}

// lookup resolves all of text but its last name.
func (r *request) lookup(start int, text string, resolve uint64) (*place, error) {
	p := &place{folder: start}
	var folder string
	var err error
	folder, p.name, p.slash = split(text)
	if folder != "" {
		if p.folder, err = r.openFolderOf(start, folder, p.name, resolve); err != nil {
			return nil, err
		}
	}
	err = unix.Fstatat(p.folder, p.name, &p.stat, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENAMETOOLONG) {
		return p, err // The kernel finds some errors of a rename before this one.
	} else if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	if p.isDots() { // Even a folder that has been removed has these.
		found, err := r.placeOf(r.closeLater(openPath(p.folder, p.name, 0)))
		if err == nil {
			p.path, p.nameless = found.path, found.nameless
		}
		return p, err
	}
	if folder, err = r.folderPath(p.folder); err != nil {
		return nil, err
	}
	p.path = path.Join(folder, p.name)
	return p, nil
}

func (r *request) openFolderOf(start int, folder, name string, resolve uint64) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: resolve}
	if resolve&(unix.RESOLVE_BENEATH|unix.RESOLVE_IN_ROOT) != 0 {
		how.Resolve |= unix.RESOLVE_NO_MAGICLINKS
		return r.closeLater(unix.Openat2(start, folder, &how))
	}
	// With no link on the way, the path means the same to the guest as to the program.
	how.Resolve |= unix.RESOLVE_NO_SYMLINKS
	from, relative := start, folder
	if path.IsAbs(folder) {
		from, relative = r.rootFD, "."+folder
	}
	fd, err := r.closeLater(unix.Openat2(from, relative, &how))
	if err == nil || errors.Is(err, unix.EXDEV) || resolve&unix.RESOLVE_NO_SYMLINKS != 0 {
		return fd, err
	}
	return r.walk(start, folder+name)
}

// A missingError says that a folder on the way to path is not there.
type missingError struct{ folder, path string }

func (e *missingError) Error() string { return e.folder + " is missing" }

func (e *missingError) Unwrap() error { return unix.ENOENT }

// walk opens the folder of text's last name, one name at a time.
func (r *request) walk(start int, text string) (int, error) {
	folder, err := openPath(start, ".", 0)
	if err != nil {
		return -1, err
	}
	for links := 0; ; {
		name, rest, more := strings.Cut(text, "/")
		if !more {
			return r.closeLater(folder, nil)
		}
		from := folder
		if text = strings.TrimLeft(rest, "/"); name == "" {
			from, name = r.rootFD, "."
		}
		next, err := openPath(from, name, unix.O_DIRECTORY|unix.O_NOFOLLOW)
		if errors.Is(err, unix.ENOTDIR) {
			target, magic, linkErr := r.readLink(folder, name)
			switch links++; {
			case errors.Is(linkErr, unix.EINVAL): // It is no link either.
			case linkErr != nil:
				err = linkErr
			case links > maxLinks:
				err = unix.ELOOP
			case magic:
				next, err = openPath(folder, name, unix.O_DIRECTORY)
			default:
				text = target + "/" + text
				continue
			}
		}
		if errors.Is(err, unix.ENOENT) {
			if above, pathErr := r.folderPath(folder); pathErr == nil {
				err = &missingError{path.Join(above, name), path.Join(above, name, text)}
			}
		}
		_ = unix.Close(folder)
		if folder = next; err != nil {
			return -1, err
		}
	}
}

// readLink returns what a link means to the program. A magic one, such as /proc/PID/fd/3, leads to a file and not to
// a path, so only the kernel can follow it.
func (r *request) readLink(folder int, name string) (target string, magic bool, err error) {
	var system unix.Statfs_t
	inProc := unix.Fstatfs(folder, &system) != nil || system.Type == unix.PROC_SUPER_MAGIC
	if inProc && (name == "self" || name == "thread-self") {
		status, err := r.status()
		return strconv.FormatUint(field(status, "NSpid", 10), 10), false, err
	}
	if target, err = readlink(folder, name); !inProc || err != nil && !errors.Is(err, unix.ENAMETOOLONG) {
		return target, false, err
	}
	where, err := r.pathOf(folder)
	if err != nil || where == "/proc" {
		return target, false, err
	}
	// The kernel would let the guest follow its own.
	owner, _, _ := strings.Cut(strings.TrimPrefix(where, "/proc/"), "/")
	if unix.Access(r.inRoot("/proc/"+r.guestPid()+"/task/"+owner), unix.F_OK) == nil {
		return "", false, unix.EACCES
	}
	return "", true, nil
}
