package hostpath

import (
	"errors"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// A Link is a symbolic link, at a Path that has no others in it.
type Link struct{ Path, Target string }

// maxLinks is the most links that Linux follows in one path.
const maxLinks = 40

// A Step is one name on the way along a path.
type Step struct {
	// Path has no link above its last name. Name is what led there, which may be "..", and Rest is still to be walked.
	Path, Name, Rest string
	// Info is nil if nothing is there, and Target is set if a link is.
	Info   fs.FileInfo
	Target string
	// err is why Info is nil.
	err error
}

// Walk goes along an absolute path as the kernel does, one name at a time, and through each link.
func Walk(path string) iter.Seq[Step] { return WalkWith(path, os.Lstat, os.Readlink) }

// WalkWith is Walk with the caller's own way to look at the disk.
func WalkWith(
	path string, lstat func(string) (fs.FileInfo, error), readlink func(string) (string, error),
) iter.Seq[Step] {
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
			step := Step{Path: filepath.Join(at, name), Name: name, Rest: rest}
			if step.Info, step.err = lstat(step.Path); step.Info != nil && step.Info.Mode()&linkModes != 0 {
				step.Target, _ = readlink(step.Path)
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
			return links, filepath.Join(step.Path, step.Rest), nil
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

// Missing reports whether nothing is at path. If that cannot be told, neither it nor Exists holds.
func Missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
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
	// A step lies in a link's target until no more than this is left of the path.
	afterLinks, last := math.MaxInt, Step{Path: path}
	for last = range Walk(path) {
		if last.Info == nil {
			break
		}
		if last.Target != "" {
			afterLinks = min(afterLinks, len(last.Rest))
		}
	}
	switch {
	case last.Target != "":
		return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
	case last.err == nil:
		return longName(last.Path), nil
	case !errors.Is(last.err, fs.ErrNotExist):
		return "", last.err
	case len(last.Rest) >= afterLinks:
		return "", ErrDangling
	}
	return filepath.Join(longName(filepath.Dir(last.Path)), filepath.Base(last.Path), last.Rest), nil
}

// longName returns the one spelling of a path that exists. Windows has others, in any letter case or as in PROGRA~1.
func longName(path string) string {
	if runtime.GOOS == "windows" {
		if long, err := filepath.EvalSymlinks(path); err == nil {
			return long
		}
	}
	return path
}
