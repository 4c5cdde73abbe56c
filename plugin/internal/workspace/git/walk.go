package git

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

const maxPath = 4096 // bytes

// A place is where a path leads.
type place struct {
	path         string      // has no links; "" if the path leads nowhere, or was not followed
	info         fs.FileInfo // nil if nothing is there
	redirectable bool        // the way led through a link or a ".." that a program controls
}

func (p place) isDir() bool  { return p.info != nil && p.info.IsDir() }
func (p place) isLink() bool { return p.info != nil && p.info.Mode()&fs.ModeSymlink != 0 }
func (p place) isFile() bool { return p.info != nil && p.info.Mode().IsRegular() }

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

// judge is pin for a git folder's own config, hooks or remotes, whose changes a Guard judges one by one. If a link
// leads elsewhere, the Guard would not know that place for what it is, so it is protected outright.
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

func (in *inspector) walk(path string, opts walkOptions) (p place) {
	if len(path) > maxPath || !filepath.IsAbs(path) {
		return place{}
	}
	isBarred := func(path string) bool {
		return !in.roots.anyWithin(path) && (opts.confined && !in.roots.hold(path) || in.isUnseen(path))
	}
	lstat := func(path string) (fs.FileInfo, error) {
		if isBarred(path) {
			return nil, fs.ErrPermission
		}
		return in.at(path).info, nil
	}
	for step := range hostpath.WalkWith(filepath.FromSlash(path), lstat, in.readlink) {
		if !in.spend(1) || isBarred(step.Path) {
			return place{}
		}
		if step.Name == ".." && in.influenced(p.path) {
			if p.redirectable = true; opts.pin {
				in.anchor(p.path)
			}
		}
		p.path, p.info = step.Path, step.Info
		opts.confined = opts.confined || in.roots.hold(p.path)
		switch {
		case p.info == nil && !in.roots.anyWithin(p.path):
			// With a ".." to come, whoever creates this one chooses the end.
			if !slices.Contains(namesIn(step.Rest), "..") {
				p.path = filepath.Join(p.path, step.Rest)
			}
			return p
		case p.isLink() || p.info != nil && !p.isDir() && step.Rest != "":
			// A file that is in the way must not give way to a folder.
			if p.redirectable = p.redirectable || in.roots.hold(p.path); opts.pin {
				in.hold(p.path)
			}
			if step.Target == "" {
				return place{}
			}
			p.path = filepath.Dir(p.path)
		}
	}
	if p.isLink() || opts.confined && !in.roots.hold(p.path) {
		return place{}
	}
	return p
}
