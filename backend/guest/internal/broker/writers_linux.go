package broker

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// countInterval is how often the files that have no name are measured.
const countInterval = 20 * time.Millisecond

// checkClosed notes which of the files that were handed out have no writer any more.
func (b *Broker) checkClosed(files ...string) {
	seen := sync.OnceValue(b.visibleWriters)
	for _, file := range files {
		if !b.writing[file] {
			continue
		}
		stat, open, err := b.hasWriter(file, seen)
		if open {
			continue
		}
		if delete(b.writing, file); err == nil {
			stamp := protocol.Stamp{Size: stat.Size, Modified: stat.Mtim.Nano()}
			change := protocol.Change{Op: protocol.Close, Path: file}
			b.run.notices = append(b.run.notices, protocol.Notice{Change: change, Stamp: stamp})
		}
	}
}

// hasWriter reports whether anything can write to a file. The kernel grants a read lease only if nothing can, and
// counts mappings and descriptors in transit too. But it grants none for another's file or on most shared file systems,
// and there what /proc shows has to serve.
func (b *Broker) hasWriter(file string, seen func() map[uint64]bool) (stat unix.Stat_t, open bool, err error) {
	fd, err := b.openLong(file, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		if fd, err = b.openLong(file, unix.O_PATH); err != nil {
			return stat, !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR), err
		}
	}
	defer unix.Close(fd)
	_, refused := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err := unix.Fstat(fd, &stat); err != nil || refused == nil {
		return stat, false, err
	}
	var system unix.Statfs_t
	_ = unix.Fstatfs(fd, &system)
	remote := system.Type == unix.NFS_SUPER_MAGIC || system.Type == unix.CIFS_SUPER_MAGIC ||
		system.Type == unix.SMB2_SUPER_MAGIC
	return stat, errors.Is(refused, unix.EAGAIN) && !remote || seen()[stat.Ino], nil
}

// visibleWriters returns the inode numbers of the files that a process has open for writing, or shares a mapping of,
// which it could make writable.
func (b *Broker) visibleWriters() map[uint64]bool {
	inodes := map[uint64]bool{}
	for _, process := range b.processes() {
		for _, link := range descriptorsOf(process) {
			var stat unix.Stat_t
			if unix.Lstat(link, &stat) == nil && stat.Mode&unix.S_IWUSR != 0 && unix.Stat(link, &stat) == nil {
				inodes[stat.Ino] = true
			}
		}
		mappings, _ := os.ReadFile(process + "/maps")
		for line := range strings.Lines(string(mappings)) {
			const accessColumn, inodeColumn = 1, 4
			if columns := strings.Fields(line); len(columns) > inodeColumn && columns[accessColumn][3] == 's' {
				number, _ := strconv.ParseUint(columns[inodeColumn], 10, 64)
				inodes[number] = true
			}
		}
	}
	return inodes
}

// openLong opens a clean, absolute path of any length.
func (b *Broker) openLong(file string, flags int) (int, error) {
	folder := b.rootFD
	file = "." + file
	for len(file) >= unix.PathMax {
		cut := strings.LastIndexByte(file[:unix.PathMax-1], '/')
		next, err := openPath(folder, file[:cut], unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer unix.Close(next)
		folder, file = next, file[cut+1:]
	}
	return unix.Openat(folder, file, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// askAboutOpenFiles tells the host of the files that an earlier run left open. Writing to those stops no call.
func (b *Broker) askAboutOpenFiles() {
	for _, file := range slices.Sorted(maps.Keys(b.writing)) {
		change := protocol.Change{Op: protocol.Write, Path: file, Held: true}
		b.record(change, b.ask(change), true, nil)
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
		for last := int64(0); ; time.Sleep(countInterval) {
			b.mu.Lock()
			if b.run != run {
				b.mu.Unlock()
				return
			}
			total := b.unnamedBytes()
			if total != 0 || last != 0 {
				b.config.Host.Unnamed(protocol.Unnamed{Bytes: total})
			}
			b.mu.Unlock()
			last = total
		}
	}()
}

func (b *Broker) unnamedBytes() (total int64) {
	seen := map[inode]bool{}
	for _, process := range b.processes() {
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
func (b *Broker) processes() []string {
	folders, _ := filepath.Glob(b.inRoot("/proc/[1-9]*"))
	return slices.DeleteFunc(folders, func(folder string) bool { return filepath.Base(folder) == b.guestPid() })
}

// guestPid returns the name, in the sandbox's /proc, of the guest or of the process that stands in for it.
func (b *Broker) guestPid() string {
	if b.config.Root != "" {
		return "1"
	}
	return strconv.Itoa(os.Getpid())
}

func descriptorsOf(process string) []string {
	links, _ := filepath.Glob(process + "/fd/*")
	return links
}
