package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// layOut makes the plan's root in the bundle, and fills in its binds.
func layOut(h *host, p *plan, mounts []links.Mount, bundle string, image rootfs) error {
	uid, gid := p.ids()
	etc, err := interior.WriteEtc(h.stateDir, uid, gid)
	if err != nil {
		return err
	}
	points := []point{{"/proc", true}, {"/dev", true}, {"/sys", true}, {"/tmp", true}, {interior.Home, true}}
	var binds []bind
	for _, name := range slices.Sorted(maps.Keys(interior.Etc(uid, gid))) {
		binds = append(binds, bind{source: filepath.Join(etc, name), target: "/etc/" + name})
		points = append(points, point{"/etc/" + name, false})
	}
	own := make([]point, len(mounts))
	for i, m := range mounts {
		info, err := os.Lstat(m.Source)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Source, errors.Unwrap(err))
		} else if info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("cannot mount %s: it is a symbolic link", m.Source)
		}
		own[i] = point{m.Path, info.IsDir()}
	}
	sorted := slices.SortedFunc(slices.Values(own), func(a, b point) int { return strings.Compare(a.path, b.path) })
	hostMounts := sync.OnceValue(hostMountPoints)
	for i, m := range mounts {
		b := bind{source: m.Source, target: m.Path}
		switch {
		case m.Access == backend.ReadWrite:
			b.writable, b.recursive = true, true
		case m.Access == backend.Hidden && own[i].isDir:
			b.source = filepath.Join(bundle, "hidden"+strconv.Itoa(i))
			if err := makeCover(b.source, m.Path, below(m.Path, sorted)); err != nil {
				return err
			}
		case m.Access == backend.Hidden:
			b.source = filepath.Join(etc, interior.Unreadable)
		case own[i].isDir && !p.gvisor && kernel.AtLeast(5, 12):
			b.submounts = len(below(m.Source, hostMounts())) > 0
			b.recursive = b.submounts
		}
		binds = append(binds, b)
	}
	root := skeleton{image: image, dir: filepath.Join(bundle, "root")}
	if err := root.build("/", append(points, own...)); err != nil {
		return err
	}
	p.binds = append(root.binds, binds...)
	for i, b := range p.binds {
		var stat unix.Statfs_t
		p.binds[i].noexec = p.rootless && unix.Statfs(b.source, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
	}
	return nil
}

// hostMountPoints returns this process's mount points, sorted. Without them, submounts are left out.
func hostMountPoints() (points []point) {
	table, _ := mountinfo.GetMounts(nil)
	for _, m := range table {
		points = append(points, point{path: m.Mountpoint})
	}
	slices.SortFunc(points, func(a, b point) int { return strings.Compare(a.path, b.path) })
	return points
}

// below returns those of the sorted points that lie inside dir.
func below(dir string, sorted []point) []point {
	byPath := func(p point, path string) int { return strings.Compare(p.path, path) }
	first, _ := slices.BinarySearchFunc(sorted, dir+"/", byPath)
	end, _ := slices.BinarySearchFunc(sorted, dir+string('/'+1), byPath)
	return sorted[first:end]
}

// makeCover makes a folder to bind over hidden: it can be passed through to the
// points inside it, but not listed. A tmpfs would not do, because older runc
// gives it the mode of the folder that it covers.
func makeCover(cover, hidden string, points []point) error {
	if err := makeEmpty(cover, true, 0o700); err != nil {
		return err
	}
	dirs := []string{cover}
	for _, p := range points {
		path, last := cover, filepath.Join(cover, p.path[len(hidden):])
		for name := range strings.SplitSeq(p.path[len(hidden)+1:], "/") {
			if path = filepath.Join(path, name); exists(path) {
				continue
			}
			if err := makeEmpty(path, path != last || p.isDir, 0o700); err != nil {
				return err
			}
			dirs = append(dirs, path)
		}
	}
	for _, dir := range dirs {
		if err := os.Chmod(dir, 0o111); err != nil {
			return err
		}
	}
	return nil
}

// confirmReadOnly checks the mounts below read-only ones, because a runtime
// that does not know the "rro" option ignores it.
func confirmReadOnly(pid int, binds []bind) error {
	if !slices.ContainsFunc(binds, func(b bind) bool { return b.submounts }) {
		return nil
	}
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if errors.Is(err, syscall.EINVAL) || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && err != nil {
		return nil // it has ended, and its Cause says why
	} else if err != nil {
		return err
	}
	defer table.Close()
	list, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		return err
	}
	byTarget := map[string]bind{}
	for _, b := range binds {
		byTarget[b.target] = b
	}
	for _, m := range list {
		var nearest bind
		for path := m.Mountpoint; nearest.target == "" && len(path) > 1; path = filepath.Dir(path) {
			nearest = byTarget[path]
		}
		scratch := m.Mountpoint == interior.Home || m.Mountpoint == "/dev/shm"
		if nearest.submounts && !scratch && !strings.HasPrefix(m.Options, "ro") {
			return fmt.Errorf("it left %s writable inside a read-only mount; upgrade it (runc 1.1, crun 1.8)",
				m.Mountpoint)
		}
	}
	return nil
}
