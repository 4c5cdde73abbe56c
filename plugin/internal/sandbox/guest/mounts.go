package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// ErrMounts means that a sandbox does not show the files that it should.
var ErrMounts = errors.New("the sandbox does not see the same files as glovebox")

// A mountCheck compares what the guest sees with what the host does. Engines
// resolve mount paths by name, on their own machine and at their own time: a
// remote engine, a stale spare or a swapped link would otherwise go unnoticed.
type mountCheck struct {
	mounts    []backend.Mount
	before    []fs.FileInfo
	workspace string
	sample    string // an entry of the workspace
	aliases   []alias
}

// An alias is a guarded mount's path in the other letter case, where the host
// takes that for the same file. A mount may cover only the spelling that it was given.
type alias struct {
	path  string
	mount int
}

type sighting struct {
	dev, ino uint64
	mtime    int64
	mounted  int
	writable int
}

func newMountCheck(mounts []backend.Mount, workspace string) mountCheck {
	c := mountCheck{mounts: mounts, workspace: workspace}
	for i, m := range mounts {
		info, _ := os.Lstat(m.Path)
		c.before = append(c.before, info)
		outer := slices.IndexFunc(mounts[:i], func(outer backend.Mount) bool { return hostpath.Within(outer.Path, m.Path) })
		if outer >= 0 && m.Access != backend.ReadWrite {
			path := mounts[outer].Path + strings.Map(otherCase, m.Path[len(mounts[outer].Path):])
			if other, err := os.Lstat(path); err == nil && path != m.Path && os.SameFile(info, other) {
				c.aliases = append(c.aliases, alias{path, i})
			}
		}
		if m.Path == workspace {
			c.sample = anyEntry(workspace)
		}
	}
	return c
}

func otherCase(r rune) rune {
	if unicode.IsUpper(r) {
		return unicode.ToLower(r)
	}
	return unicode.ToUpper(r)
}

func anyEntry(dir string) string {
	f, err := os.Open(dir)
	if err != nil {
		return ""
	}
	defer f.Close()
	if names, _ := f.Readdirnames(1); len(names) > 0 {
		return filepath.Join(dir, names[0])
	}
	return ""
}

func (c mountCheck) paths() []string {
	var paths []string
	for _, m := range c.mounts {
		paths = append(paths, hostpath.InGuest(m.Path))
	}
	for _, a := range c.aliases {
		paths = append(paths, hostpath.InGuest(a.path))
	}
	if c.sample != "" {
		paths = append(paths, hostpath.InGuest(c.sample))
	}
	return paths
}

// confirm also reports whether an alias gets round its mount.
func (c mountCheck) confirm(reports []string) (aliased bool, err error) {
	if len(reports) != len(c.paths()) {
		return false, errProtocol
	}
	seen := make([]sighting, len(reports))
	for i, report := range reports {
		if _, err := fmt.Sscan(report, &seen[i].dev, &seen[i].ino, &seen[i].mtime, &seen[i].mounted, &seen[i].writable); err != nil {
			return false, errProtocol
		}
	}
	// Behind a VM, gVisor or NFS, device numbers differ and weaker evidence must do.
	exact := false
	for i, m := range c.mounts {
		if m.Path == c.workspace {
			exact = seen[i].is(c.before[i])
		}
	}
	for i, m := range c.mounts {
		same := m.Access == backend.Hidden || seen[i].is(c.before[i]) || !exact && seen[i].resembles(m.Path, c.before[i])
		if !same || seen[i].mounted == 0 {
			return false, unseen(m.Path)
		}
	}
	if c.sample != "" && !exact && seen[len(seen)-1] == (sighting{}) {
		if _, err := os.Lstat(c.sample); err == nil {
			return false, unseen(c.workspace)
		}
	}
	for i, a := range c.aliases {
		by, own := seen[len(c.mounts)+i], seen[a.mount]
		uncovered := c.mounts[a.mount].Access == backend.Hidden && by != (sighting{}) && (by.dev != own.dev || by.ino != own.ino)
		aliased = aliased || uncovered || by.writable > own.writable
	}
	return aliased, nil
}

func unseen(path string) error {
	return fmt.Errorf("%w at %s: the engine is on another machine, or glovebox is in a container whose paths are not the engine's. "+
		"Use an engine that has this folder at the same path, or --backend native", ErrMounts, path)
}

func (s sighting) is(info fs.FileInfo) bool {
	dev, ino := identity(info)
	return ino != 0 && s.dev == dev && s.ino == ino
}

func (s sighting) resembles(path string, before fs.FileInfo) bool {
	after, err := os.Lstat(path)
	if err != nil || before == nil {
		return false
	}
	// The root of every filesystem has one of the first few inode numbers.
	if _, ino := identity(before); ino > 2 && s.ino == ino {
		return true
	}
	from, got := before.ModTime(), time.Unix(0, s.mtime)
	if got.Nanosecond() == 0 { // some file sharing keeps whole seconds only
		from = from.Truncate(time.Second)
	}
	return !got.Before(from.Truncate(time.Microsecond)) && !got.After(after.ModTime())
}
