package project

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// A pylock is what we use of a pylock.toml (PEP 751).
type pylock struct {
	Version       string   `toml:"lock-version"`
	Python        string   `toml:"requires-python"`
	Groups        []string `toml:"dependency-groups"`
	DefaultGroups []string `toml:"default-groups"`
	Packages      []pylockPackage
}

type pylockPackage struct {
	Name, Version, Marker string
	Directory             *struct{ Path, Subdirectory string }
	Sdist                 pylockFile
	Wheels                []pylockFile
}

type pylockFile struct{ Hashes map[string]string }

func (r *reader) readPylock(dir string) (bool, error) {
	var lock pylock
	path := filepath.Join(dir, "pylock.toml")
	if found, err := r.decode(path, maxLockFile, &lock); !found || err != nil {
		return found, err
	}
	r.File, r.Locked = r.name(path), true
	return true, r.fault(path, r.addPylock(lock, dir))
}

func (r *reader) addPylock(lock pylock, dir string) (err error) {
	if !strings.HasPrefix(lock.Version, "1.") {
		return errors.New(`its lock-version is not "1.x"; write it again with your locking tool`)
	}
	if r.Python, err = packages.ParsePythonRange(lock.Python); err != nil {
		return err
	}
	var all []string
	for _, name := range slices.Concat(lock.Groups, lock.DefaultGroups) {
		all = append(all, normal(name))
	}
	r.Graph.Chosen, err = r.chooseGroups(all, lock.DefaultGroups)
	for i, locked := range lock.Packages {
		node := listNode(strconv.Itoa(i))
		err = cmp.Or(err, r.connect("", node, locked.Marker, func() error { return r.addLocked(node, locked, dir) }))
	}
	return err
}

func (r *reader) addLocked(node string, locked pylockPackage, dir string) error {
	if local := locked.Directory; local != nil {
		_, err := r.addLocal(inside(inside(dir, local.Path), local.Subdirectory))
		return err
	}
	var hashes []string
	for _, file := range append(locked.Wheels, locked.Sdist) {
		// One hash settles a file. SHA-256 sorts first, and is the one that an index states.
		for _, algorithm := range slices.Sorted(maps.Keys(file.Hashes)) {
			if hash, ok := packages.ParseHash(algorithm + ":" + file.Hashes[algorithm]); ok {
				hashes = append(hashes, hash)
				break
			}
		}
	}
	if len(locked.Wheels) == 0 && locked.Sdist.Hashes == nil {
		return notFromIndex(locked.Name)
	}
	if len(hashes) == 0 {
		return fmt.Errorf("%.60q has no valid SHA-256, SHA-384 or SHA-512 hash; lock it again", locked.Name)
	}
	return r.pin(node, locked.Name, locked.Version, hashes)
}
