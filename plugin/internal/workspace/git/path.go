package git

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	separator = string(filepath.Separator)

	maxLinks   = 40      // in one path, as on Linux
	maxPath    = 4096    // bytes
	maxFile    = 4 << 20 // bytes
	maxEntries = 4096    // in a hooks, modules or worktrees folder
	// maxSteps bounds the work that a hostile workspace can cause. A step is
	// one name in a path, one setting or 64 bytes read.
	maxSteps = 500_000
)

// roots lists the writable places.
type roots []string

// of returns the outermost root that holds path, or "".
func (r roots) of(path string) string {
	found := ""
	for _, root := range r {
		if within(root, path) && (found == "" || len(root) < len(found)) {
			found = root
		}
	}
	return found
}

func (r roots) hold(path string) bool { return r.of(path) != "" }

// within is hostpath.Within for paths that are known to be clean, at a fraction of
// the cost.
func within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, separator))
	return ok && (rest == "" || rest[0] == filepath.Separator)
}

// below returns the name of path in root.
func below(root, path string) string {
	return filepath.Join(".", path[len(root):])
}

// join is filepath.Join without the cleaning, which is wrong for ".." after a
// link. An absolute name stands for itself.
func join(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(dir, separator) + separator + name
}

// A place is where a path leads.
type place struct {
	path string      // has no links; "" if the path leads nowhere
	info fs.FileInfo // nil if nothing is there
	// steered: the way led through a link or a ".." that a program controls.
	steered bool
}

func (p place) isDir() bool  { return p.info != nil && p.info.IsDir() }
func (p place) isFile() bool { return p.info != nil && p.info.Mode().IsRegular() }

// resolve follows path as the kernel would.
func (in *inspector) resolve(path string) place { return in.walk(path, false) }

// pin is resolve, and sees to it that path keeps leading to the same place.
func (in *inspector) pin(path string) place { return in.walk(path, true) }

// protect is pin, and keeps what is there, or that nothing is, from changing.
func (in *inspector) protect(path string) place {
	p := in.pin(path)
	switch {
	case !in.roots.hold(p.path):
	case p.info == nil:
		in.absent[p.path] = true
	default:
		in.protected[p.path] = true
	}
	return p
}

func (in *inspector) walk(path string, pin bool) place {
	if len(path) > maxPath || !filepath.IsAbs(path) {
		return place{}
	}
	var p place
	var names []string
	p.path, names = split(path)
	for links := 0; len(names) > 0; {
		if !in.spend(1) {
			return place{}
		}
		name := names[0]
		names = names[1:]
		if name == ".." {
			p.steered = p.steered || in.roots.hold(p.path) && !slices.Contains(in.roots, p.path)
			p.path = filepath.Dir(p.path)
			continue
		}
		next := join(p.path, name)
		info, writable := in.lstat(next), in.roots.hold(next)
		switch {
		case info == nil:
			// With a ".." to come, whoever creates next chooses the end.
			if p.path = next; !slices.Contains(names, "..") {
				p.path = filepath.Join(next, filepath.Join(names...))
			}
			return p
		case info.Mode()&fs.ModeSymlink != 0:
			text, err := os.Readlink(next)
			if err != nil {
				in.fail("%w; try again", err)
			}
			p.steered = p.steered || writable
			if pin && writable {
				in.links[next] = text
			}
			if links++; links > maxLinks {
				return place{}
			}
			top, more := split(text)
			if filepath.IsAbs(text) {
				p.path = top
			}
			names = append(more, names...)
		case info.IsDir():
			if p.path = next; pin && writable {
				in.pinned[next] = true
			}
		case len(names) > 0:
			// A file is in the way, and must not give way to a folder.
			if pin && writable {
				in.protected[next] = true
			}
			return place{}
		default:
			p.path = next
		}
	}
	p.info = in.lstat(p.path)
	return p
}

func split(path string) (top string, names []string) {
	volume := filepath.VolumeName(path)
	names = strings.Split(filepath.ToSlash(path[len(volume):]), "/")
	return filepath.FromSlash(volume) + separator, slices.DeleteFunc(names, func(s string) bool { return s == "" || s == "." })
}

func (in *inspector) spend(steps int) bool {
	if in.steps += steps; in.steps > maxSteps {
		in.fail("there is too much to check in %q: %s", in.roots, narrower)
	}
	return in.err == nil
}

func (in *inspector) lstat(path string) fs.FileInfo {
	info, known := in.stats[path]
	if !known {
		var err error
		if info, err = os.Lstat(path); err != nil {
			in.unreadable(path, err)
		}
		in.stats[path] = info
	}
	return info
}

// unreadable fails if a program could be hiding something: it can take a
// permission away in one run and give it back in the next.
func (in *inspector) unreadable(path string, err error) {
	if in.roots.hold(path) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		in.fail("cannot read %q: %w; check its name and its permissions, and those of its folder", path, errors.Unwrap(err))
	}
}

// read returns the text of a regular file, and nothing for anything else.
func (in *inspector) read(p place) string {
	// Files in /proc, some of which block, claim to be empty.
	if !p.isFile() || p.info.Size() == 0 {
		return ""
	}
	file, err := in.open(p.path)
	if err != nil {
		in.unreadable(p.path, err)
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		in.fail("%q changed while it was being read; try again", p.path)
		return ""
	}
	if info.Size() > maxFile {
		in.fail("%q is larger than %d MiB; shorten it or move it away", p.path, maxFile>>20)
		return ""
	}
	text := make([]byte, info.Size())
	if _, err := io.ReadFull(file, text); err != nil {
		in.fail("cannot read %q: %w; try again", p.path, err)
	}
	if !in.spend(len(text) / 64) {
		return ""
	}
	return string(text)
}

func (in *inspector) open(path string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	root := in.roots.of(path)
	if root == "" || root == path {
		return os.OpenFile(path, flags, 0)
	}
	if in.handles[root] == nil {
		handle, err := os.OpenRoot(root)
		if err != nil {
			return nil, err
		}
		in.handles[root] = handle
	}
	return in.handles[root].OpenFile(below(root, path), flags, 0)
}

// entries returns all that a folder holds.
func (in *inspector) entries(p place) []fs.DirEntry {
	if !p.isDir() {
		return nil
	}
	entries, err := readDir(p.path, maxEntries+1)
	if err != nil {
		in.unreadable(p.path, err)
	}
	if len(entries) > maxEntries {
		in.fail("%q has more than %d entries; remove those that git does not need", p.path, maxEntries)
	}
	if !in.spend(len(entries)) {
		return nil
	}
	return entries
}

// readDir returns up to limit entries, sorted. It does without os.Root, which
// would stat each of them.
func readDir(path string, limit int) ([]fs.DirEntry, error) {
	dir, err := openDir(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}
