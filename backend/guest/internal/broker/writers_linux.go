package broker

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// countInterval is how often the files that have no name are measured.
const countInterval = 20 * time.Millisecond

// checkClosed notes if a file that was handed out has no writer any more. The kernel grants a read lease only then,
// and counts mappings and descriptors in transit too.
func (b *Broker) checkClosed(file string) {
	if !b.writing[file] {
		return
	}
	fd, err := b.openForReading(file)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	}
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	delete(b.writing, file)
	var stat unix.Stat_t
	if err != nil || unix.Fstat(fd, &stat) != nil {
		b.lostTrack = true
		return
	}
	b.run.notices = append(b.run.notices, protocol.Notice{
		Change: protocol.Change{Op: protocol.Close, Path: file},
		Stamp: protocol.Stamp{
			Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano(),
		},
	})
}

// openForReading opens a clean, absolute path of any length.
func (b *Broker) openForReading(file string) (int, error) {
	folder := b.slash
	for len(file) >= unix.PathMax {
		cut := strings.LastIndexByte(file[:unix.PathMax-1], '/')
		next, err := openPath(folder, file[:cut], unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer unix.Close(next)
		folder, file = next, file[cut+1:]
	}
	return unix.Openat(folder, file, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// askAboutOpenFiles tells the host of the files that an earlier run left open. Writing to those stops no call.
func (b *Broker) askAboutOpenFiles() {
	if b.lostTrack {
		b.findWriters()
	}
	for _, file := range slices.Sorted(maps.Keys(b.writing)) {
		change := protocol.Change{Op: protocol.Write, Path: file, Held: true}
		b.flush()
		b.record(change, b.config.Host.Ask(change), true, nil)
	}
}

// findWriters adds to b.writing the files that /proc shows a process to have open for writing, or to share a mapping
// of, which it could make writable.
func (b *Broker) findWriters() {
	add := func(file string) {
		var stat unix.Stat_t
		if b.zoneOf(file) == writable && unix.Lstat(file, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			b.writing[file] = true
		}
	}
	for _, process := range processes() {
		for _, link := range descriptorsOf(process) {
			var stat unix.Stat_t
			if file, err := os.Readlink(link); err == nil && unix.Lstat(link, &stat) == nil && stat.Mode&0o200 != 0 {
				add(file)
			}
		}
		mappings, _ := os.ReadFile(process + "/maps")
		for line := range strings.Lines(string(mappings)) {
			if start := strings.IndexByte(line, '/'); start > 0 && strings.HasSuffix(strings.Fields(line)[1], "s") {
				add(strings.TrimSuffix(line[start:], "\n"))
			}
		}
	}
}

// countUnnamed keeps the host told, from now on, of the space that open files with no name take up.
func (b *Broker) countUnnamed() {
	b.mayHaveUnnamed = true
	run := b.run
	if run == nil || !run.rules.CountUnnamed || run.counting {
		return
	}
	run.counting = true
	go func() {
		for last, running := int64(0), true; running; time.Sleep(countInterval) {
			total := b.unnamedBytes()
			b.mu.Lock()
			if running = b.run == run; running && (total != 0 || last != 0) {
				b.config.Host.Unnamed(protocol.Unnamed{Bytes: total})
			}
			b.mu.Unlock()
			last = total
		}
	}()
}

func (b *Broker) unnamedBytes() (total int64) {
	seen := map[inode]bool{}
	for _, process := range processes() {
		for _, link := range descriptorsOf(process) {
			// A file whose path is too long to read can only be in a folder that the program made.
			file, err := os.Readlink(link)
			var stat unix.Stat_t
			if (errors.Is(err, unix.ENAMETOOLONG) || strings.HasSuffix(file, deleted) && b.zoneOf(file) == writable) &&
				unix.Stat(link, &stat) == nil && stat.Nlink == 0 && !seen[inodeOf(&stat)] {
				seen[inodeOf(&stat)] = true
				total += stat.Blocks * 512
			}
		}
	}
	return total
}

// processes returns the folders in /proc of all processes but the guest. With no PID namespace the host's are among
// them, but Landlock keeps their descriptors out of sight.
func processes() (folders []string) {
	self, _ := os.Readlink("/proc/self")
	for _, name := range namesIn("/proc") {
		if name[0] >= '1' && name[0] <= '9' && name != self {
			folders = append(folders, "/proc/"+name)
		}
	}
	return folders
}

func descriptorsOf(process string) (links []string) {
	for _, name := range namesIn(process + "/fd") {
		links = append(links, process+"/fd/"+name)
	}
	return links
}

func namesIn(folder string) []string {
	file, names, err := list(unix.AT_FDCWD, folder)
	if err == nil {
		_ = file.Close()
	}
	return names
}
