package workspace

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A readWatch tells which of some files have been read, through any mount.
type readWatch struct {
	fd    int
	paths map[uint32]string
	// unwatched are taken to have been read, since the kernel would not watch them.
	unwatched []string
}

func watchReads(paths []string) *readWatch {
	w := &readWatch{fd: -1, paths: map[uint32]string{}}
	if len(paths) > 0 {
		w.fd, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	}
	for _, path := range paths {
		if id, err := unix.InotifyAddWatch(w.fd, path, unix.IN_ACCESS); err == nil {
			w.paths[uint32(id)] = path
		} else {
			w.unwatched = append(w.unwatched, path)
		}
	}
	return w
}

// take returns the paths that were read since it was last called.
func (w *readWatch) take() []string {
	read := map[uint32]bool{}
	// The events of a watch on a file have no name, so all are of one size.
	events := make([]byte, 256*unix.SizeofInotifyEvent)
	for w.fd >= 0 {
		n, _ := unix.Read(w.fd, events)
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			read[binary.NativeEndian.Uint32(events[at:])] = true
		}
		if n < len(events) {
			break
		}
	}
	paths := append([]string(nil), w.unwatched...)
	for id := range read {
		paths = append(paths, w.paths[id])
	}
	return paths
}

func (w *readWatch) close() {
	if w.fd >= 0 {
		_ = unix.Close(w.fd)
	}
}
