package project

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// Markers that always hold, and never do. They replace tests of which extras and groups were chosen.
const always, never = "python_version >= '0'", "python_version < '0'"

var hashForm = pattern(`^[0-9a-f]{64}$`)

// pin requires an exact version from the index, and returns the requirement's text. A lock file's addresses are
// ignored: its hashes make sure that the operator's index serves the same files.
func (r *reader) pin(name, version string, hashes []string) (string, error) {
	requirement, err := packages.Parse(name + "==" + version)
	if err != nil || !versionForm().MatchString(version) || requirement.Name != normal(name) {
		return "", fmt.Errorf("%.60q %.40q is not a package with a version", name, version)
	}
	for _, hash := range hashes {
		if hash = strings.ToLower(hash); hashForm().MatchString(hash) {
			requirement.Hashes = append(requirement.Hashes, hash)
		}
	}
	if len(hashes) > 0 && len(requirement.Hashes) == 0 {
		return "", fmt.Errorf("%s has no valid SHA-256 hash; lock it again", requirement.Name)
	}
	return requirement.Text, r.require(requirement)
}

func notFromIndex(name string) error {
	return fmt.Errorf("%.60q comes from a repository, an address or a file, and packages come only from the index; "+
		"use a .venv that has it, and leave --project out", name)
}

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

func constant(holds bool) string {
	if holds {
		return always
	}
	return never
}
