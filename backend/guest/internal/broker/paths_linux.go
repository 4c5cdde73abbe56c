package broker

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// deleted is what /proc adds to a path that is no more.
const deleted = " (deleted)"

func readlink(folder int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(folder, name, target[:])
	return string(target[:max(n, 0)]), err
}

// pathOf returns the path that the kernel has for one of the broker's descriptors.
func (b *Broker) pathOf(fd int) (string, error) { return readlink(b.procSelfFD, strconv.Itoa(fd)) }

// folderPath is pathOf for a folder, however deep. It fails if the folder has been removed.
func (b *Broker) folderPath(fd int) (string, error) {
	found, err := b.pathOf(fd)
	if err == nil && !strings.HasSuffix(found, deleted) {
		return found, nil
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Nlink == 0 {
		return "", unix.ENOENT
	}
	if !errors.Is(err, unix.ENAMETOOLONG) {
		return found, err
	}
	// The kernel tells no path that is longer than PATH_MAX, so look for the folder in its parent.
	parent, err := openFolder(fd, "..")
	if err != nil {
		return "", err
	}
	defer parent.Close()
	names, _ := parent.Readdirnames(0)
	for _, name := range names {
		var entry unix.Stat_t
		if unix.Fstatat(int(parent.Fd()), name, &entry, unix.AT_SYMLINK_NOFOLLOW) == nil &&
			inodeOf(&entry) == inodeOf(&stat) {
			above, err := b.folderPath(int(parent.Fd()))
			return path.Join(above, name), err
		}
	}
	return "", unix.ENOENT
}

func openFolder(folder int, name string) (*os.File, error) {
	fd, err := unix.Openat(folder, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// hasEntries reports whether p is a folder that is known not to be empty.
func (p *place) hasEntries() bool {
	file, err := openFolder(p.folder, p.name)
	if err != nil {
		return false
	}
	defer file.Close()
	names, _ := file.Readdirnames(1)
	return len(names) > 0
}

// placeOf returns the place of the file that fd is open on.
func (r *request) placeOf(fd int, err error) (*place, error) {
	if err != nil {
		return nil, err
	}
	p := &place{folder: r.procSelfFD, name: strconv.Itoa(fd), nameless: true}
	if err := unix.Fstat(fd, &p.stat); err != nil {
		return nil, err
	}
	if run := r.run; run != nil && run.latest == inodeOf(&p.stat) && run.unreported[run.latestPath] {
		p.path, p.nameless = run.latestPath, false // To move it would have taken a question.
		return p, nil
	}
	if p.path, err = r.pathOf(fd); err != nil && p.is(unix.S_IFDIR) {
		p.path, _ = r.folderPath(fd)
	}
	candidates := []string{p.path}
	if !path.IsAbs(p.path) || strings.HasSuffix(p.path, deleted) {
		for alias, inode := range r.aliases {
			if inode == inodeOf(&p.stat) {
				candidates = append(candidates, alias)
			}
		}
	}
	for _, candidate := range candidates {
		if p.stat.Nlink > 0 && r.isAt(candidate, &p.stat) {
			p.path, p.nameless = candidate, false
			return p, nil
		}
	}
	former, wasDeleted := strings.CutSuffix(p.path, deleted)
	if p.path = former; former == "" {
		p.path = "/" // It is too long to tell, and must not pass for a pipe's.
	}
	// The other names of a file in a scratch folder are there too, so the one that it had stands for them.
	if zone := r.zoneOf(former); wasDeleted && p.stat.Nlink > 0 && (zone == scratch || zone == enclosing) {
		p.nameless = false
	}
	return p, nil
}

// isAt reports whether the file that stat describes is at an absolute path of any length.
func (r *request) isAt(file string, stat *unix.Stat_t) bool {
	var found unix.Stat_t
	if !path.IsAbs(file) {
		return false
	}
	if len(file) < unix.PathMax-1 {
		// A program can hold a file below a folder that it may no longer search.
		err := unix.Fstatat(r.rootFD, "."+file, &found, unix.AT_SYMLINK_NOFOLLOW)
		return err == nil && inodeOf(&found) == inodeOf(stat) ||
			errors.Is(err, unix.EACCES) && !strings.HasSuffix(file, deleted) && r.zoneOf(file) != outside
	}
	p, err := r.lookup(r.rootFD, file, 0)
	return err == nil && p.path == file && inodeOf(&p.stat) == inodeOf(stat)
}
