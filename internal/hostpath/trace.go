package hostpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Link is a symbolic link, at a Path that has no others in it.
type Link struct{ Path, Target string }

// Trace resolves an absolute path, and lists the links that it went through.
// If the path leads nowhere, info is nil and real is where the trail ended.
func Trace(path string) (links []Link, real string, info os.FileInfo) {
	const separator = string(filepath.Separator)
	rest := path
	for rest != "" && len(links) <= 40 {
		if filepath.IsAbs(rest) {
			volume := filepath.VolumeName(rest)
			real, rest = volume+separator, rest[len(volume):]
		}
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, separator), separator)
		rest = strings.TrimLeft(rest, separator)
		next := filepath.Join(real, name)
		var err error
		if info, err = os.Lstat(next); err != nil {
			return links, filepath.Join(next, rest), nil
		}
		if info.Mode()&os.ModeSymlink == 0 {
			real = next
			continue
		}
		target, _ := os.Readlink(next)
		links, rest, info = append(links, Link{next, target}), target+separator+rest, nil
	}
	return links, real, info
}

// Exists reports whether anything is at path, be it a link that leads nowhere. Links above the last name are followed.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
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
