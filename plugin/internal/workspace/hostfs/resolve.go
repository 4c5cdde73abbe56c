package hostfs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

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
	roots := slices.Concat(files.Write, files.Read)
	inside, linked := false, false
	for step := range hostpath.Walk(path) {
		verdict := files.CheckRead(step.Path)
		towardsRoot := slices.ContainsFunc(roots, func(root string) bool { return hostpath.Within(step.Path, root) })
		if inside && !verdict.Allowed && !towardsRoot {
			if linked {
				verdict.Reason = "it is behind a symbolic link, and " + verdict.Reason
			}
			return &policy.Denial{Path: path, Reason: verdict.Reason}
		}
		inside, linked = inside || verdict.Allowed, linked || step.Target != ""
	}
	return nil
}
