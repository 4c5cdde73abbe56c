package hostfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxLinks is the most links that Linux follows in one path.
const maxLinks = 40

// Resolve follows the links in the part of an absolute path that exists. From the moment that the way enters a folder
// which programs are given, it must stay within what they can see: where it leaves, Resolve returns a denial without
// looking any further. So no link that a program made can tell what exists outside.
func Resolve(files policy.Files, path string) (string, error) {
	if strings.ContainsRune(path, 0) {
		return "", fmt.Errorf("%q is not a path: it has a NUL", path)
	}
	if err := checkWay(files, path); err != nil {
		return "", err
	}
	real, err := hostpath.Resolve(path)
	if errors.Is(err, hostpath.ErrDangling) {
		return "", &policy.Denial{Path: path, Reason: err.Error()}
	}
	return real, err
}

func checkWay(files policy.Files, path string) error {
	const separator = string(filepath.Separator)
	roots := slices.Concat(files.Write, files.Read)
	var at, name string
	inside, links := false, 0
	for rest := path; rest != "" && links <= maxLinks; {
		if filepath.IsAbs(rest) {
			volume := filepath.VolumeName(rest)
			at, rest = volume+separator, rest[len(volume):]
		}
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, separator), separator)
		rest = strings.TrimLeft(rest, separator)
		next := filepath.Join(at, name)

		verdict := files.CheckRead(next)
		towardsRoot := slices.ContainsFunc(roots, func(root string) bool { return hostpath.Within(next, root) })
		if inside && !verdict.Allowed && !towardsRoot {
			if links > 0 {
				verdict.Reason = "it is behind a symbolic link, and " + verdict.Reason
			}
			return &policy.Denial{Path: path, Reason: verdict.Reason}
		}
		inside = inside || verdict.Allowed

		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		links++
		rest = target + separator + rest
	}
	return nil
}
