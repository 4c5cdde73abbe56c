package journal

import (
	"encoding/binary"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A watch counts the writers that close a file. More of them than a run opened means that someone else wrote to it.
type watch struct {
	id      int
	earlier int
}

// inotify is shared by all runs, since a user may have few instances and closing one is slow.
var inotify = struct {
	sync.Mutex
	fd            func() (int, error)
	closes, users map[int]int
}{
	fd:     sync.OnceValues(func() (int, error) { return unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK) }),
	closes: map[int]int{},
	users:  map[int]int{},
}

// watchFile returns nil if the system has no watch to spare.
func watchFile(f *os.File) *watch {
	inotify.Lock()
	defer inotify.Unlock()
	fd, err := inotify.fd()
	if err != nil {
		return nil
	}
	readEvents(fd)
	// The kernel merges equal events in a row. Opens keep the closes apart.
	id, err := unix.InotifyAddWatch(fd, procPath(f), unix.IN_OPEN|unix.IN_CLOSE_WRITE)
	if err != nil {
		return nil
	}
	inotify.users[id]++
	return &watch{id, inotify.closes[id]}
}

// closes returns the count of a watch, which may be nil.
func (w *watch) closes() int {
	if w == nil {
		return 0
	}
	inotify.Lock()
	defer inotify.Unlock()
	fd, _ := inotify.fd()
	readEvents(fd)
	return inotify.closes[w.id] - w.earlier
}

func (w *watch) stop() {
	if w == nil {
		return
	}
	inotify.Lock()
	defer inotify.Unlock()
	if inotify.users[w.id]--; inotify.users[w.id] == 0 {
		delete(inotify.users, w.id)
		delete(inotify.closes, w.id)
		fd, _ := inotify.fd()
		_, _ = unix.InotifyRmWatch(fd, uint32(w.id))
	}
}

func readEvents(fd int) {
	var buffer [256 * unix.SizeofInotifyEvent]byte
	for {
		n, err := unix.Read(fd, buffer[:])
		if err != nil || n == 0 {
			return
		}
		// The events of a file's own watch carry no name, so they are all of one size.
		for at := 0; at < n; at += unix.SizeofInotifyEvent {
			id, mask := int(int32(binary.NativeEndian.Uint32(buffer[at:]))), binary.NativeEndian.Uint32(buffer[at+4:])
			if mask&unix.IN_CLOSE_WRITE != 0 && inotify.users[id] > 0 {
				inotify.closes[id]++
			}
		}
	}
}
