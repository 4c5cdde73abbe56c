package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// apply carries a plan out. It makes no temporary file, which a crash would leave in the workspace: whatever it is
// interrupted in, plan.halfWay knows.
func (p *plan) apply() error {
	t := &tree{roots: p.files.Write, need: toWrite}
	defer t.close()
	failed := func(e entry, err error) error { return fmt.Errorf("%s: %w", inert.Line(string(e.Path)), err) }

	for _, s := range slices.Backward(p.steps) {
		if s.present.Type != absent && s.present.Type != s.Before.Type {
			if err := t.remove(string(s.Path)); err != nil {
				return failed(s.entry, err)
			}
		}
	}
	restored := map[inode]string{}
	for _, s := range p.steps {
		if err := p.restore(t, s, restored); err != nil {
			return failed(s.entry, err)
		}
	}
	// Folders get their modes and times last, since filling one needs the first and changes the second.
	for _, s := range slices.Backward(p.steps) {
		if err := t.setAttributes(string(s.Path), s.Before); err != nil {
			return failed(s.entry, err)
		}
	}
	for _, e := range p.retimes {
		if dir, base, err := t.parent(string(e.Path)); err == nil {
			_ = setModified(dir, base, e.Before) // Only its owner may, and nothing else of it changed.
		}
	}
	return nil
}

func (t *tree) remove(path string) error {
	dir, base, err := t.parent(path)
	if err == nil {
		err = dir.Remove(base)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// restore brings back the contents of one path. restored holds a name of each file with several that is back.
func (p *plan) restore(t *tree, s step, restored map[inode]string) error {
	path := string(s.Path)
	switch s.Before.Type {
	case file:
		return p.restoreFile(t, s, restored)
	case link:
		if err := t.remove(path); err != nil {
			return err
		}
	}
	dir, base, err := t.parent(path)
	switch {
	case s.Before.Type == link && err == nil:
		return dir.Symlink(string(s.Before.Target), base)
	case s.Before.Type == folder && s.present.Type != folder && err == nil:
		return dir.Mkdir(base, 0o700)
	case s.Before.Type == link || s.Before.Type == folder:
		return err
	}
	return nil
}

func (p *plan) restoreFile(t *tree, s step, restored map[inode]string) error {
	path := string(s.Path)
	// If it is still the same file, writing into it also mends its other names, and keeps its extended attributes.
	present := t.stat(path)
	sameFile := present.Type == file && present.inode() == s.Before.inode() && present.Links <= s.Before.Links
	if s.Before.Links > 1 {
		if other := restored[s.Before.inode()]; other != "" && t.relink(other, path) == nil {
			return nil
		}
		restored[s.Before.inode()] = path
	}
	if s.Intact && (s.Copy == 0 || sameFile && present.sameContents(s.After)) {
		return nil
	}
	kept, err := os.Open(copyPath(p.run.dir, s.Copy))
	if err != nil {
		return err
	}
	defer kept.Close()
	target, err := t.emptyFile(path, sameFile)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, kept)
	return errors.Join(err, target.Close())
}

// emptyFile opens an empty file at path: the one that is there if inPlace asks for it and it can be written.
func (t *tree) emptyFile(path string, inPlace bool) (*os.File, error) {
	if inPlace {
		if f, err := t.openFile(path, os.O_WRONLY); err == nil {
			if f.Truncate(0) == nil {
				return f, nil
			}
			_ = f.Close()
		}
	}
	if err := t.remove(path); err != nil {
		return nil, err
	}
	dir, base, err := t.parent(path)
	if err != nil {
		return nil, err
	}
	return dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// relink makes path another name of the file at other.
func (t *tree) relink(other, path string) error {
	if t.stat(other).inode() == t.stat(path).inode() {
		return nil
	}
	if err := t.remove(path); err != nil {
		return err
	}
	from, fromBase, err := t.parent(other)
	if err != nil {
		return err
	}
	second := &tree{roots: t.roots, need: t.need}
	defer second.close()
	to, toBase, err := second.parent(path)
	if err != nil {
		return err
	}
	return hardLink(from, fromBase, to, toBase)
}

// setAttributes gives path its earlier owner, mode and time.
func (t *tree) setAttributes(path string, earlier state) error {
	if earlier.Type == absent || earlier.Type == special {
		return nil
	}
	present := t.stat(path)
	dir, base, err := t.parent(path)
	if err != nil {
		return err
	}
	mode := earlier.fileMode()
	if present.UID != earlier.UID || present.GID != earlier.GID {
		// Only root can give a file away. One that stays ours must not run with our rights.
		if dir.Lchown(base, earlier.UID, earlier.GID) != nil && earlier.Type == file {
			mode &^= fs.ModeSetuid | fs.ModeSetgid
		}
	}
	info, err := dir.Lstat(base)
	if err != nil || present.Type != earlier.Type {
		return errors.Join(err, errors.New("it was changed during the undo"))
	}
	// Someone else's file can be written, perhaps, but its time cannot be set.
	if err := setModified(dir, base, earlier); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if info.Mode().Type() == fs.ModeSymlink || chmodBits(info.Mode()) == chmodBits(mode) {
		return nil
	}
	return chmod(dir, base, info, mode)
}
