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

// A uvLock is what we use of a uv.lock. It covers every platform, extra and group, so only part of it applies.
type uvLock struct {
	Version  int
	Python   string      `toml:"requires-python"`
	Packages []uvPackage `toml:"package"`
	// Manifest has the groups of a workspace whose root is no project.
	Manifest struct {
		Groups map[string][]uvDependency `toml:"dependency-groups"`
	}

	dir string
}

type uvPackage struct {
	Name, Version string
	Source        uvSource
	Dependencies  []uvDependency
	Extras        map[string][]uvDependency `toml:"optional-dependencies"`
	Groups        map[string][]uvDependency `toml:"dev-dependencies"`
	Sdist         struct{ Hash string }
	Wheels        []struct{ Hash string }
}

type uvSource struct{ Registry, Editable, Virtual, Directory string }

// folder returns where a local project lies, or "" for any other package.
func (s uvSource) folder() string { return cmp.Or(s.Editable, s.Virtual, s.Directory) }

// A uvDependency has a version and a source only if its name is locked more than once.
type uvDependency struct {
	Name, Version, Marker string
	Source                uvSource
	Extra, Extras         []string
}

// maxEdges bounds the dependencies that are followed in a lock.
const maxEdges = 100_000

// Where extras or groups conflict, a marker tests for the chosen one under a name such as group-3-app-dev.
var conflictForm = pattern(`\bextra\s*([=!])=\s*["']([\w.-]*)["']`)

func (r *reader) readUVLock(dir string) (bool, error) {
	lock := uvLock{dir: dir}
	if found, err := r.decode(lock.path(), maxLockFile, &lock); !found || err != nil {
		return found, err
	}
	return true, r.fault(lock.path(), r.addUVLock(lock, dir))
}

// readEnclosingUVLock reads the lock of the uv workspace of which dir is a member, if there is one.
func (r *reader) readEnclosingUVLock(dir string) (bool, error) {
	for _, above := range Folders(r.root, dir)[1:] {
		lock := uvLock{dir: above}
		if _, err := r.decode(lock.path(), maxLockFile, &lock); err != nil {
			return true, err
		}
		if lock.indexOf(dir) >= 0 {
			return true, r.fault(lock.path(), r.addUVLock(lock, dir))
		}
	}
	return false, nil
}

func (lock uvLock) path() string { return filepath.Join(lock.dir, "uv.lock") }

func (lock uvLock) indexOf(dir string) int {
	return slices.IndexFunc(lock.Packages, func(p uvPackage) bool {
		return p.Source.folder() != "" && inside(lock.dir, p.Source.folder()) == dir
	})
}

// addUVLock adds what `uv sync` would install in dir: the project's dependencies and its dev group.
func (r *reader) addUVLock(lock uvLock, dir string) (err error) {
	if lock.Version != 1 {
		return errors.New("it does not start with version = 1; write it again with uv lock")
	}
	r.File = r.name(lock.path())
	if r.Python, err = packages.ParsePythonRange(lock.Python); err != nil {
		return err
	}
	w := uvWalk{reader: r, lock: lock, named: map[string][]int{}, nodes: map[uvPart]int{}}
	project, roots := lock.indexOf(dir), []uvDependency(nil)
	for i, p := range lock.Packages {
		if w.named[p.Name] = append(w.named[p.Name], i); len(w.named[p.Name]) > maxVersions {
			return fmt.Errorf("%.60q is over the limit of %d versions", p.Name, maxVersions)
		}
		// Without a project of its own, the root of a uv workspace stands for all the members.
		if i == project || project < 0 && p.Source.folder() != "" {
			roots = append(append(roots, uvDependency{Name: p.Name, Source: p.Source}), p.Groups["dev"]...)
		}
	}
	if project < 0 {
		roots = append(roots, lock.Manifest.Groups["dev"]...)
	}
	r.Lock = packages.Lock{{}}
	return w.connect(0, roots)
}

// maxVersions bounds how often one name is locked.
const maxVersions = 50

// A uvWalk turns the part of a uvLock that a project can reach into a packages.Lock.
type uvWalk struct {
	*reader
	lock uvLock
	// named has the indexes of the packages with each name, and nodes those of the nodes that are made.
	named map[string][]int
	nodes map[uvPart]int
	edges int
}

// A uvPart is a package, or one of its extras.
type uvPart struct {
	index int
	extra string
}

// connect gives a node an edge for each dependency, and for each extra that is asked of it.
func (w *uvWalk) connect(from int, dependencies []uvDependency) error {
	for _, dependency := range dependencies {
		marker := conflictForm().ReplaceAllStringFunc(dependency.Marker, func(test string) string {
			parts := conflictForm().FindStringSubmatch(test)
			chosen := strings.HasPrefix(parts[2], "group-") && strings.HasSuffix(parts[2], "-dev")
			return constant(chosen == (parts[1] == "="))
		})
		candidates := w.named[dependency.Name]
		i := slices.IndexFunc(candidates, func(index int) bool {
			p := w.lock.Packages[index]
			return cmp.Or(dependency.Version, p.Version) == p.Version && cmp.Or(dependency.Source, p.Source) == p.Source
		})
		if i < 0 {
			return fmt.Errorf("%.60q is needed but not locked; run uv lock", dependency.Name)
		}
		for _, extra := range slices.Concat([]string{""}, dependency.Extra, dependency.Extras) {
			if w.edges++; w.edges > maxEdges {
				return fmt.Errorf("it is over the limit of %d dependencies", maxEdges)
			}
			to, err := w.node(uvPart{candidates[i], extra})
			if err != nil {
				return err
			}
			w.Lock[from].Edges = append(w.Lock[from].Edges, packages.Edge{To: to, Marker: marker})
		}
	}
	return nil
}

// node returns the index of a part's node. The first time, it adds that node and all that it leads to.
func (w *uvWalk) node(part uvPart) (index int, err error) {
	if index, made := w.nodes[part]; made {
		return index, nil
	}
	index, p := len(w.Lock), w.lock.Packages[part.index]
	w.nodes[part], w.Lock = index, append(w.Lock, packages.Node{})
	switch {
	case part.extra != "":
		return index, w.connect(index, p.Extras[part.extra])
	case p.Source.folder() != "":
		_, err = w.addLocal(inside(w.lock.dir, p.Source.folder()))
	case p.Source.Registry != "":
		var hashes []string
		for _, file := range append(p.Wheels, p.Sdist) {
			if file.Hash != "" {
				hashes = append(hashes, strings.TrimPrefix(file.Hash, "sha256:"))
			}
		}
		w.Lock[index].Pin, err = w.pin(p.Name, p.Version, hashes)
	default:
		err = notFromIndex(p.Name)
	}
	if err != nil {
		return 0, err
	}
	return index, w.connect(index, p.Dependencies)
}
