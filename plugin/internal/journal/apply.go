package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// An applier carries a plan out. It records each change as a program's would be, so an undo that is interrupted is a
// run like any other: it can be taken back, and with it the rest of what it was to take back.
type applier struct {
	*plan
	ctx      context.Context
	recorder *Recorder
	// placed holds the nodes that change, each folder before its contents.
	placed []*node
	// aside is where each node waits to be put in place.
	aside map[*node]string
	// second is for calls that take two paths.
	second *tree
}

func (a *applier) do(op protocol.Op, path string, change func(dir *os.Root, base string) error) error {
	err := a.recorder.Do(a.ctx, protocol.Change{Op: op, Path: path}, func() error {
		dir, base, err := a.tree.parent(path)
		if err != nil {
			return err
		}
		return change(dir, base)
	})
	return failedAt(path, err)
}

func (a *applier) rename(op protocol.Op, from, to string) error {
	return failedAt(to, a.recorder.Do(a.ctx, protocol.Change{Op: op, From: from, Path: to}, func() error {
		defer a.tree.refresh()
		defer a.second.refresh()
		return rename(a.tree, a.second, from, to, op == protocol.Link)
	}))
}

func failedAt(path string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", inert.Line(path), err)
	}
	return nil
}

// setAside returns a free name for a node, in the nearest folder on the way to it that stays where it is.
func (a *applier) setAside(n *node) string {
	dir := n.parent
	for above := n.parent; above.path != ""; above = above.parent {
		if above.origin == "" || above.moves() {
			dir = above.parent
		}
	}
	a.aside[n] = join(dir.origin, fmt.Sprintf(".glovebox-undo-%s-%d", a.recorder.header.ID, len(a.aside)))
	return a.aside[n]
}

// prepare takes all the space that the plan needs, and changes none of the user's files.
func (a *applier) prepare() error {
	firstNames := map[inode]*node{}
	for _, n := range a.found {
		if n.path != "" && n.isLinkedFile() {
			firstNames[n.inode()] = n
		}
	}
	for _, n := range a.placed {
		var err error
		switch first := firstNames[n.inode()]; {
		case n.Type != file:
		case n.origin != "":
			err = a.reserve(n)
		case n.Links > 1 && first != nil && first.equivalent(n.state):
			err = a.rename(protocol.Link, cmp.Or(first.origin, a.aside[first]), a.setAside(n))
		default:
			firstNames[n.inode()] = n
			err = a.stage(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// abandon removes what prepare made.
func (a *applier) abandon() {
	for _, path := range a.aside {
		_ = a.do(protocol.Remove, path, (*os.Root).Remove)
	}
}

// stage writes a new file beside its place.
func (a *applier) stage(n *node) error {
	return a.do(protocol.Create, a.setAside(n), func(dir *os.Root, base string) error {
		f, err := dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		info, err := os.Stat(n.base)
		if err == nil {
			err = a.write(f, append([]patch{{n.base, []span{{0, info.Size()}}, info.Size()}}, n.patches...))
		}
		return errors.Join(err, f.Close())
	})
}

// reserve prepares to write into a file that stays: only the blocks that differ, and into space that it has already.
func (a *applier) reserve(n *node) error {
	if !n.rewritten() {
		return nil
	}
	f, err := a.tree.openFile(n.origin, os.O_RDWR)
	if err != nil {
		return failedAt(n.origin, err)
	}
	defer f.Close()
	if n.base != "" {
		whole, err := patchTo(f, n.base)
		if err != nil {
			return failedAt(n.origin, err)
		}
		n.base, n.patches = "", append([]patch{whole}, n.patches...)
	}
	// Reserving changes the file's time, which is to stay if the undo goes no further.
	defer a.keepTime(n)
	for _, each := range n.patches {
		kept, err := os.Open(each.copy)
		if err != nil {
			return err
		}
		for _, changed := range each.spans {
			for _, data := range dataIn(kept, changed) {
				if !slices.Equal(dataIn(f, data), []span{data}) {
					err = cmp.Or(err, reserve(f, data))
				}
			}
		}
		if _ = kept.Close(); err != nil {
			return failedAt(n.origin, err)
		}
	}
	return nil
}

func (a *applier) keepTime(n *node) {
	if dir, base, err := a.tree.parent(n.origin); err == nil && a.tree.stat(n.origin).Modified != n.present.Modified {
		_ = setModified(dir, base, n.present)
	}
}

// patchTo returns the patch that makes a file equal to a copy.
func patchTo(f *os.File, copied string) (patch, error) {
	kept, err := os.Open(copied)
	if err != nil {
		return patch{}, err
	}
	defer kept.Close()
	info, err := kept.Stat()
	if err != nil {
		return patch{}, err
	}
	spans, err := differences(kept, f, info.Size())
	return patch{copied, spans, info.Size()}, err
}

func (a *applier) write(f *os.File, patches []patch) error {
	for _, each := range patches {
		kept, err := os.Open(each.copy)
		if err != nil {
			return err
		}
		if err := errors.Join(copySpans(a.ctx, f, kept, each.spans, each.size), kept.Close()); err != nil {
			return err
		}
	}
	return nil
}

// commit makes the changes.
func (a *applier) commit() error {
	for _, phase := range []func() error{a.patchFiles, a.takeOut, a.putIn, a.setAllAttributes} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) patchFiles() error {
	for _, n := range a.placed {
		if n.origin == "" || !n.rewritten() {
			continue
		}
		err := a.do(protocol.Write, n.origin, func(*os.Root, string) error {
			f, err := a.tree.openFile(n.origin, os.O_WRONLY)
			if err != nil {
				return err
			}
			return errors.Join(a.write(f, n.patches), f.Close())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// takeOut removes what goes and sets aside what moves, from the leaves up, so that each is still at its origin.
func (a *applier) takeOut() error {
	slices.SortFunc(a.found, func(x, y *node) int { return cmp.Compare(y.origin, x.origin) })
	for _, n := range a.found {
		var err error
		if n.moves() {
			err = a.rename(protocol.Rename, n.origin, a.setAside(n))
		} else if n.path == "" && !n.isOverwritten() {
			err = a.do(protocol.Remove, n.origin, (*os.Root).Remove)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isOverwritten reports whether a file is renamed onto a node, so that its name is never free.
func (n *node) isOverwritten() bool {
	next := n.home.children[n.origin[len(join(n.home.origin, "")):]]
	return n.present.Type != folder && n.home.path != "" && next != nil && next.Type == file && next.origin == "" &&
		!n.present.isLinkedFile()
}

func (a *applier) putIn() error {
	for _, n := range a.placed {
		var err error
		switch aside, waits := a.aside[n]; {
		case waits:
			err = a.rename(protocol.Rename, aside, n.path)
		case n.origin != "":
		case n.Type == folder:
			err = a.do(protocol.Mkdir, n.path, func(dir *os.Root, base string) error { return dir.Mkdir(base, 0o700) })
		case n.Type == link:
			err = a.do(protocol.Symlink, n.path, func(dir *os.Root, base string) error {
				return dir.Symlink(string(n.Target), base)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// setAllAttributes does folders last, since filling one needs its mode and changes its time.
func (a *applier) setAllAttributes() error {
	a.second.close() // It may have permissions to give back.
	for _, n := range slices.Backward(a.placed) {
		if n.Type == special || n.origin != "" && !n.rewritten() && !n.hasNewAttributes() {
			continue
		}
		if err := a.do(protocol.SetAttr, n.path, n.setAttributes); err != nil {
			return err
		}
		if n.was != 0 {
			a.recorder.retimed(n.path, n.was)
		}
	}
	return nil
}

// setAttributes gives a node its owner, mode and time.
func (n *node) setAttributes(dir *os.Root, base string) error {
	info, err := dir.Lstat(base)
	if err != nil {
		return err
	}
	present, mode := stateOf(info), n.fileMode()
	if present.Type != n.Type {
		return errors.New("it was changed during the undo")
	}
	if present.UID != n.UID || present.GID != n.GID {
		// Only root can give a file away. One that stays ours must not run with our rights.
		if dir.Lchown(base, n.UID, n.GID) != nil && n.Type == file {
			mode &^= fs.ModeSetuid | fs.ModeSetgid
		}
		present.Mode &^= 0o6000
	}
	// A folder that stays has the time of its last change. Someone else's file can be written, but not given a time.
	if n.Type != folder || n.origin == "" {
		if err := setModified(dir, base, n.state); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	if n.Type == link || present.Mode == chmodBits(mode) {
		return nil
	}
	return chmod(dir, base, info, mode)
}

// retimed notes the time that the contents at a path had before an undo gave them a new one.
func (r *Recorder) retimed(path string, was int64) {
	r.record(func(s *step) {
		if at := s.find(path); at != nil {
			at.After.Was = was
			s.setResult(at, at.After)
		}
	})
}
