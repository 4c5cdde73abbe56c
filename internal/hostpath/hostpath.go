// Package hostpath compares and resolves paths of the host, and spells them as a container does.
package hostpath

import (
	"path/filepath"
	"runtime"
	"strings"
)

const ignoresCase = runtime.GOOS == "darwin" || runtime.GOOS == "windows"

// InGuest returns where a path of the host appears in a container.
func InGuest(host string) string {
	if runtime.GOOS == "windows" {
		return FromDrive(host)
	}
	return host
}

// FromGuest undoes InGuest. A path that no drive maps to comes back as it is.
func FromGuest(guest string) string {
	if runtime.GOOS == "windows" {
		return toDrive(guest)
	}
	return guest
}

// FromDrive is InGuest on Windows.
func FromDrive(host string) string {
	path := strings.ReplaceAll(host, `\`, "/")
	if len(path) >= 2 && path[1] == ':' {
		return strings.TrimSuffix("/"+strings.ToLower(path[:1])+path[2:], "/")
	}
	return path
}

func toDrive(guest string) string {
	drive, rest, _ := strings.Cut(strings.TrimPrefix(guest, "/"), "/")
	if len(drive) != 1 {
		return guest
	}
	return strings.ToUpper(drive) + `:\` + strings.ReplaceAll(rest, "/", `\`)
}

// Within reports whether path is dir or lies below it, by their names alone.
func Within(dir, path string) bool {
	dir, path = filepath.Clean(dir), filepath.Clean(path)
	return WithinAsWritten(dir, path) || dir == "." && filepath.IsLocal(path)
}

// Deepest returns the longest of some clean paths that is path or lies above it, or "". Where filesystems usually
// ignore letter case, so does Deepest. It is quick enough to be asked of thousands.
func Deepest(dirs []string, path string) (found string) {
	path = filepath.Clean(path)
	for _, dir := range dirs {
		n := len(strings.TrimSuffix(dir, string(filepath.Separator)))
		if len(dir) <= len(found) || n > len(path) || n < len(path) && path[n] != filepath.Separator {
			continue
		}
		if dir[:n] == path[:n] || ignoresCase && strings.EqualFold(dir[:n], path[:n]) {
			found = dir
		}
	}
	return found
}

// WithinAsWritten is Within without the cleaning, which is wrong for ".." after a link.
func WithinAsWritten(dir, path string) bool {
	if runtime.GOOS == "windows" {
		dir, path = strings.ToLower(dir), strings.ToLower(path)
	}
	rest, below := strings.CutPrefix(path, strings.TrimSuffix(dir, string(filepath.Separator)))
	return below && (rest == "" || rest[0] == filepath.Separator)
}
