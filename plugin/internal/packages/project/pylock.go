package project

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// A pylock is what we use of a pylock.toml (PEP 751).
type pylock struct {
	Version       string   `toml:"lock-version"`
	Python        string   `toml:"requires-python"`
	DefaultGroups []string `toml:"default-groups"`
	Packages      []struct {
		Name, Version, Marker string
		Directory             *struct{ Path, Subdirectory string }
		Sdist                 *pylockFile
		Wheels                []pylockFile
	}
}

type pylockFile struct{ Hashes map[string]string }

var selectionForm = pattern(`["']([\w.-]+)["']\s*(not\s+)?in\s+(extras|dependency_groups)\b`)

func (r *reader) readPylock(dir string) (bool, error) {
	var lock pylock
	path := filepath.Join(dir, "pylock.toml")
	if found, err := r.decode(path, maxLockFile, &lock); !found || err != nil {
		return found, err
	}
	r.File = r.name(path)
	return true, r.fault(path, r.addPylock(lock, dir))
}

func (r *reader) addPylock(lock pylock, dir string) (err error) {
	if !strings.HasPrefix(lock.Version, "1.") {
		return errors.New(`its lock-version is not "1.x"; write it again with your locking tool`)
	}
	if r.Python, err = packages.ParsePythonRange(lock.Python); err != nil {
		return err
	}
	r.Lock = packages.Lock{{}}
	for _, locked := range lock.Packages {
		// No extra is chosen, and of the groups only dev and the default ones.
		marker := selectionForm().ReplaceAllStringFunc(locked.Marker, func(test string) string {
			parts := selectionForm().FindStringSubmatch(test)
			chosen := parts[3] != "extras" && (parts[1] == "dev" || slices.Contains(lock.DefaultGroups, parts[1]))
			return constant(chosen == (parts[2] == ""))
		})
		if local := locked.Directory; local != nil {
			if _, err := r.addLocal(inside(inside(dir, local.Path), local.Subdirectory)); err != nil {
				return err
			}
			continue
		}
		if locked.Sdist != nil {
			locked.Wheels = append(locked.Wheels, *locked.Sdist)
		}
		if len(locked.Wheels) == 0 {
			return notFromIndex(locked.Name)
		}
		var hashes []string
		for _, file := range locked.Wheels {
			hashes = append(hashes, cmp.Or(file.Hashes["sha256"], file.Hashes["SHA256"]))
		}
		pin, err := r.pin(locked.Name, locked.Version, hashes)
		if err != nil {
			return err
		}
		r.Lock[0].Edges = append(r.Lock[0].Edges, packages.Edge{To: len(r.Lock), Marker: marker})
		r.Lock = append(r.Lock, packages.Node{Pin: pin})
	}
	return nil
}
