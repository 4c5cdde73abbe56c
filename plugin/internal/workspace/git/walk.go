package git

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/policy"
)

const (
	maxLinks = 40   // in one path, as on Linux
	maxPath  = 4096 // bytes
)

// A place is where a path leads.
type place struct {
	path         string      // has no links; "" if the path leads nowhere, or was not followed
	info         fs.FileInfo // nil if nothing is there
	redirectable bool        // the way led through a link or a ".." that a program controls
}

func (p place) isDir() bool  { return p.info != nil && p.info.IsDir() }
func (p place) isLink() bool { return p.info != nil && p.info.Mode()&fs.ModeSymlink != 0 }
func (p place) isFile() bool { return p.info != nil && p.info.Mode().IsRegular() }

// at returns what is at path, with no link followed.
func (in *inspector) at(path string) place { return place{path: path, info: in.lstat(path)} }

// resolve follows path as the kernel would, except that a way that has entered the roots cannot end outside them.
func (in *inspector) resolve(path string) place { return in.walk(path, walkOptions{}) }

// pin is resolve, and sees to it that path keeps leading to the same place.
func (in *inspector) pin(path string) place { return in.walk(path, walkOptions{pin: true}) }

// protect is pin, and keeps what is there, or that nothing is, from changing.
func (in *inspector) protect(path string) place {
	p := in.pin(path)
	in.hold(p.path)
	return p
}

// judge is pin for a git folder's own config or hooks, whose changes a Guard judges one by one. If a link leads
// elsewhere, the Guard would not know that place for what it is, so it is protected outright.
func (in *inspector) judge(path string) place {
	p := in.pin(path)
	if p.path != path {
		in.hold(p.path)
	} else if in.roots.hold(path) {
		in.Judged = append(in.Judged, path)
	}
	return p
}

func (in *inspector) hold(path string) {
	if in.roots.hold(path) {
		in.Protected.Hold(path, policy.Protection{Why: obeyedByGit, Removable: in.nested})
	}
}

// anchor keeps a folder in place.
func (in *inspector) anchor(dir string) {
	if in.influenced(dir) {
		in.Protected.Pin(dir, policy.Protection{Why: obeyedByGit, Removable: in.nested})
	}
}

// named returns the path that text, read from file, names from dir. Every path that comes from a file passes here. If a
// program could have written the file and the path leaves the roots, the answer is "", whatever lies out there.
func (in *inspector) named(file, dir, text string) string {
	if text == "" || dir == "" && !filepath.IsAbs(text) {
		return ""
	}
	path := join(dir, text)
	if in.roots.hold(file) && in.walk(path, walkOptions{pin: true, confined: true}).path == "" {
		return ""
	}
	return path
}

type walkOptions struct {
	pin      bool
	confined bool // nothing outside the roots may be looked at
}

func (in *inspector) walk(path string, opts walkOptions) place {
	if len(path) > maxPath || !filepath.IsAbs(path) {
		return place{}
	}
	var p place
	var names []string
	p.path, names = in.start(path)
	for links := 0; len(names) > 0; {
		if !in.spend(1) {
			return place{}
		}
		opts.confined = opts.confined || in.roots.hold(p.path)
		name := names[0]
		names = names[1:]
		if name == ".." {
			p.redirectable = p.redirectable || in.influenced(p.path)
			if opts.pin {
				in.anchor(p.path)
			}
			p.path = filepath.Dir(p.path)
			continue
		}

		next := join(p.path, name)
		writable := in.roots.hold(next)
		if !writable && in.roots.anyWithin(next) {
			p.path = next // The way to a root is known to be made of folders.
			continue
		}
		if !writable && opts.confined {
			return place{}
		}
		switch info := in.lstat(next); {
		case info == nil && in.isUnseen(next):
			return place{}
		case info == nil:
			// With a ".." to come, whoever creates next chooses the end.
			if p.path = next; !slices.Contains(names, "..") {
				p.path = filepath.Join(next, filepath.Join(names...))
			}
			return p
		case info.Mode()&fs.ModeSymlink != 0:
			text := in.readlink(next)
			if links++; text == "" || links > maxLinks {
				return place{}
			}
			p.redirectable = p.redirectable || writable
			if opts.pin {
				in.hold(next)
			}
			more := namesIn(text)
			if filepath.IsAbs(text) {
				p.path, more = in.start(text)
			}
			names = append(more, names...)
		case !info.IsDir() && len(names) > 0:
			// A file is in the way, and must not give way to a folder.
			if opts.pin {
				in.hold(next)
			}
			return place{}
		default:
			p.path = next
		}
	}
	if opts.confined && !in.roots.hold(p.path) {
		return place{}
	}
	p.info = in.lstat(p.path)
	return p
}

// start returns the folder at which the walk of an absolute path begins, and the names that follow.
func (in *inspector) start(path string) (string, []string) {
	if root := in.roots.of(path); root != "" {
		return root, namesIn(path[len(root):])
	}
	volume := filepath.VolumeName(path)
	return filepath.FromSlash(volume) + separator, namesIn(path[len(volume):])
}
