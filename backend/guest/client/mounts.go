package client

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
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// ErrMounts means that a sandbox does not show the files that it should.
var ErrMounts = errors.New("the sandbox does not see the same files as glovebox")

// A mountCheck compares what the guest sees with what the host does. Engines
// resolve mount paths by name, on their own machine and at their own time: a
// remote engine, a stale spare or a swapped link would otherwise go unnoticed.
type mountCheck struct {
	mounts []backend.Mount
	// before is what the host saw at each mount before it asked the guest.
	before []fs.FileInfo
	// inner counts, for each mount, the mounts that lie directly in it.
	inner     []int
	workspace string
	// sample is an entry of the workspace.
	sample  string
	aliases []alias
	// look asks the guest about more paths.
	look func(paths []protocol.Path) ([]protocol.File, error)
}

// An alias is a guarded mount's path in the other letter case, where the host
// takes that for the same file. A mount may cover only the spelling that it was given.
type alias struct {
	path  string
	mount int
}

func newMountCheck(mounts []backend.Mount, workspace string) mountCheck {
	c := mountCheck{mounts: mounts, workspace: workspace, inner: make([]int, len(mounts))}
	index := map[string]int{}
	outermost := make([]string, len(mounts))
	for i, m := range mounts {
		info, _ := os.Lstat(m.Source())
		c.before = append(c.before, info)
		outermost[i] = m.Path
		if outer, nested := enclosing(index, m.Path); nested {
			c.inner[outer]++
			outermost[i] = outermost[outer]
		}
		index[m.Path] = i
		path := outermost[i] + strings.Map(otherCase, m.Path[len(outermost[i]):])
		if m.Access != backend.ReadWrite && path != m.Path {
			covered, _ := os.Lstat(m.Path)
			if other, err := os.Lstat(path); err == nil && os.SameFile(covered, other) {
				c.aliases = append(c.aliases, alias{path, i})
			}
		}
		if m.Path == workspace {
			c.sample = anyEntry(workspace)
		}
	}
	return c
}

// enclosing looks up the nearest folder above path that is in index.
func enclosing(index map[string]int, path string) (int, bool) {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if i, found := index[dir]; found {
			return i, true
		}
	}
	return 0, false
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

// paths lists what the guest is asked about: the mounts, then the aliases, then the sample.
func (c mountCheck) paths() (paths []protocol.Path) {
	for _, m := range c.mounts {
		paths = append(paths, protocol.Path{Name: hostpath.InGuest(m.Path), Hidden: m.Access == backend.Hidden})
	}
	for _, a := range c.aliases {
		paths = append(paths, protocol.Path{Name: hostpath.InGuest(a.path)})
	}
	if c.sample != "" {
		paths = append(paths, protocol.Path{Name: hostpath.InGuest(c.sample)})
	}
	return paths
}

// confirm judges the guest's answer. It also reports whether an alias gets round its mount.
func (c mountCheck) confirm(seen []protocol.File) (aliased bool, err error) {
	if err := c.confirmSameFiles(seen); err != nil {
		return false, err
	}
	if err := c.confirmEnforced(seen); err != nil {
		return false, err
	}
	for i, a := range c.aliases {
		other, own := seen[len(c.mounts)+i], seen[a.mount]
		distinct := other != (protocol.File{}) && (other.Device != own.Device || other.Inode != own.Inode)
		if m := c.mounts[a.mount]; distinct && (m.Access == backend.Hidden || m.StandIn != "") || other.Writable {
			return true, nil
		}
	}
	return false, nil
}

// confirmSameFiles makes sure that each mount is there, and shows the host's file.
func (c mountCheck) confirmSameFiles(seen []protocol.File) error {
	// Behind a VM, gVisor or NFS, device numbers differ and weaker evidence must do.
	workspace := slices.IndexFunc(c.mounts, func(m backend.Mount) bool { return m.Path == c.workspace })
	exact := workspace >= 0 && isSame(seen[workspace], c.before[workspace])
	for i, m := range c.mounts {
		same := isSame(seen[i], c.before[i]) || !exact && resembles(seen[i], m.Source(), c.before[i])
		// A shared folder may go on showing old times. The workspace is then known by what it
		// holds, and another mount by being its own part of the tree that the workspace is in.
		if !same && !exact && workspace >= 0 {
			if i == workspace {
				same = c.holdsNewestEntries()
			} else {
				same = seen[i].Share != "" && seen[i].Share == seen[workspace].Share
			}
		}
		if !seen[i].Mounted || !same && m.Access != backend.Hidden {
			return errNotShared(m.Path)
		}
	}
	if c.sample != "" && !exact && seen[len(seen)-1] == (protocol.File{}) {
		if _, err := os.Lstat(c.sample); err == nil {
			return errNotShared(c.workspace)
		}
	}
	return nil
}

// confirmEnforced makes sure that each mount has its effect. That it is listed proves nothing: an engine may have
// dropped its options, or put another mount over it.
func (c mountCheck) confirmEnforced(seen []protocol.File) error {
	for i, m := range c.mounts {
		// A cover holds nothing but the way to each mount inside it.
		if m.Access == backend.Hidden && (isSame(seen[i], c.before[i]) || seen[i].Content > int64(c.inner[i])) {
			return errNotEnforced(m.Path, "hidden, but can be seen")
		}
		if m.Access != backend.ReadWrite && seen[i].Writable {
			return errNotEnforced(m.Path, "read-only, but can be written")
		}
	}
	return nil
}

func errNotShared(path string) error {
	return fmt.Errorf("%w at %s: the engine is on another machine, or glovebox is in a container whose paths are not "+
		"the engine's. Use an engine that has this folder at the same path, or --backend native",
		ErrMounts, inert.Line(path))
}

func errNotEnforced(path, problem string) error {
	return fmt.Errorf("%w: %s should be %s, so nothing was run. The engine or its runtime did not mount it as it was "+
		"asked to; update that, or choose another --backend", ErrMounts, inert.Line(path), problem)
}

// isSame reports whether the guest saw this very file.
func isSame(s protocol.File, info fs.FileInfo) bool {
	dev, ino := identity(info)
	return ino != 0 && s.Device == dev && s.Inode == ino
}

// resembles reports whether the guest saw this file's inode number, or a time that the file had meanwhile.
func resembles(s protocol.File, path string, before fs.FileInfo) bool {
	after, err := os.Lstat(path)
	if err != nil || before == nil {
		return false
	}
	// The root of every filesystem has one of the first few inode numbers.
	if _, ino := identity(before); ino > 2 && s.Inode == ino {
		return true
	}
	from, got := before.ModTime(), time.Unix(0, s.ModTime)
	if got.Nanosecond() == 0 { // some file sharing keeps whole seconds only
		from = from.Truncate(time.Second)
	}
	// Either side may keep the coarser times: Windows counts in steps of 100 ns.
	got = got.Truncate(time.Microsecond)
	return !got.Before(from.Truncate(time.Microsecond)) && !got.After(after.ModTime())
}
