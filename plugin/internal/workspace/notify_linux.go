package workspace

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// What a notifier can watch for.
const (
	// fileReads are those through any mount.
	fileReads     = unix.IN_ACCESS
	folderChanges = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB | unix.IN_DELETE_SELF |
		unix.IN_MOVE_SELF
)

// A notifier collects the kernel's events for some paths. The zero value watches none.
type notifier struct {
	fd    int
	paths map[uint32]string
}

// watch reports whether the kernel will tell of these events at path.
func (n *notifier) watch(path string, events uint32) bool {
	if n.paths == nil {
		n.fd, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		n.paths = map[uint32]string{}
	}
	id, err := unix.InotifyAddWatch(n.fd, path, events|unix.IN_DONT_FOLLOW)
	if err == nil {
		n.paths[uint32(id)] = path
	}
	return err == nil
}

// take calls seen for each event since the last take. file is the name of the entry that it concerns, unless that is
// a folder or events were lost.
func (n *notifier) take(seen func(path, file string)) {
	var buffer [4096]byte
	for n.paths != nil {
		size, _ := unix.Read(n.fd, buffer[:])
		if size <= 0 {
			return
		}
		for rest := buffer[:size]; len(rest) > 0; {
			id, mask := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			if mask&unix.IN_ISDIR != 0 {
				name = nil
			}
			seen(n.paths[id], string(name))
			if rest = rest[end:]; mask&unix.IN_IGNORED != 0 {
				delete(n.paths, id)
			}
		}
	}
}

func (n *notifier) close() {
	if n.paths != nil {
		_ = unix.Close(n.fd)
	}
}
