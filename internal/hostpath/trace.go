package hostpath

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
)

// A Link is a symbolic link, at a Path that has no others in it.
type Link struct{ Path, Target string }

// maxLinks is the most links that Linux follows in one path.
const maxLinks = 40

// A Step is one name on the way along a path.
type Step struct {
	// Path has no link above its last name.
	Path string
	// Info is nil if nothing is there, and Target is set if a link is.
	Info   fs.FileInfo
	Target string
	// rest is what is still to be walked.
	rest string
}

// Walk goes along an absolute path as the kernel does, one name at a time, and through each link.
func Walk(path string) iter.Seq[Step] {
	const separator = string(filepath.Separator)
	const linkModes = fs.ModeSymlink | fs.ModeIrregular // Windows calls a junction irregular.
	return func(yield func(Step) bool) {
		var at, name string
		for rest, links := path, 0; rest != "" && links <= maxLinks; {
			if filepath.IsAbs(rest) {
				volume := filepath.VolumeName(rest)
				at, rest = volume+separator, rest[len(volume):]
			}
			name, rest, _ = strings.Cut(strings.TrimLeft(rest, separator), separator)
			rest = strings.TrimLeft(rest, separator)
			step := Step{Path: filepath.Join(at, name), rest: rest}
			if step.Info, _ = os.Lstat(step.Path); step.Info != nil && step.Info.Mode()&linkModes != 0 {
				step.Target, _ = os.Readlink(step.Path)
			}
			if !yield(step) {
				return
			}
			if step.Target == "" {
				at = step.Path
			} else {
				rest, links = step.Target+separator+rest, links+1
			}
		}
	}
}

// Trace resolves an absolute path, and lists the links that it went through.
// If the path leads nowhere, info is nil and real is where the trail ended.
func Trace(path string) (links []Link, real string, info os.FileInfo) {
	for step := range Walk(path) {
		switch {
		case step.Info == nil:
			return links, filepath.Join(step.Path, step.rest), nil
		case step.Target != "":
			links, real, info = append(links, Link{step.Path, step.Target}), filepath.Dir(step.Path), nil
		default:
			real, info = step.Path, step.Info
		}
	}
	return links, real, info
}

// Exists reports whether anything is at path, be it a link that leads nowhere. Links above the last name are followed.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsFolder reports whether a folder is at path, and not a link to one.
func IsFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// ErrDangling means that a path goes through a symbolic link whose target does not exist.
var ErrDangling = errors.New("it is a symbolic link that leads nowhere")

// Resolve follows the links in the part of an absolute path that exists.
func Resolve(path string) (string, error) {
	real, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return real, err
	}
	if _, err := os.Lstat(path); err == nil {
		return "", ErrDangling
	}
	dir, err := Resolve(filepath.Dir(path))
	return filepath.Join(dir, filepath.Base(path)), err
}
