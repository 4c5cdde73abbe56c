package project

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// A uvLock is what we use of a uv.lock. It covers every platform, extra and group, so only part of it applies.
type uvLock struct {
	Version  int
	Python   string      `toml:"requires-python"`
	Packages []uvPackage `toml:"package"`
	Manifest struct {
		Members []string
		// Groups are those of a workspace whose root is no project.
		Groups map[string][]uvDependency `toml:"dependency-groups"`
	}

	dir string
	// named has the indexes of the packages with each name.
	named map[string][]int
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

// maxVersions bounds how often one name is locked.
const maxVersions = 50

// addUVLock adds what `uv sync` would install in dir: the project's dependencies and the chosen groups.
func (r *reader) addUVLock(lock uvLock, dir string) (err error) {
	if lock.Version != 1 {
		return errors.New("it does not start with version = 1; write it again with uv lock")
	}
	r.File, r.Locked = r.name(lock.path()), true
	if r.Python, err = packages.ParsePythonRange(lock.Python); err != nil {
		return err
	}
	p, err := r.pyproject(dir)
	if err != nil {
		return err
	}
	lock.named = map[string][]int{}
	for i, each := range lock.Packages {
		if lock.named[each.Name] = append(lock.named[each.Name], i); len(lock.named[each.Name]) > maxVersions {
			return fmt.Errorf("%.60q is over the limit of %d versions", each.Name, maxVersions)
		}
	}
	top, projects := lock.projects(dir)
	own := p.groupNames() // A lock leaves out the groups that are empty.
	for _, each := range projects {
		own = slices.AppendSeq(own, maps.Keys(each.Groups))
	}
	// A member can ask by name for a group of the workspace's root, unless it has its own.
	for _, name := range own {
		delete(top.Groups, name)
	}
	groups, err := r.chooseGroups(slices.AppendSeq(slices.Clip(own), maps.Keys(top.Groups)), p.defaultGroups(own))
	var needed []uvDependency
	for _, root := range append(projects, top) {
		if root.Source.folder() != "" {
			needed = append(needed, uvDependency{Name: root.Name, Source: root.Source})
		}
		for _, group := range slices.Sorted(maps.Keys(root.Groups)) {
			if _, chosen := slices.BinarySearch(groups, group); chosen {
				needed = append(needed, root.Groups[group]...)
				r.choose(conflictName("group", root.Name, group))
			}
		}
	}
	return cmp.Or(err, r.addUVDependencies(lock, "", needed))
}

// projects returns those that uv installs in dir, and the name and groups of the workspace's root. A root that is no
// project stands for all the members.
func (lock uvLock) projects(dir string) (top uvPackage, projects []uvPackage) {
	top.Groups = maps.Clone(lock.Manifest.Groups)
	if i := lock.indexOf(lock.dir); i >= 0 {
		top.Name, top.Groups = lock.Packages[i].Name, maps.Clone(lock.Packages[i].Groups)
	}
	if i := lock.indexOf(dir); i >= 0 {
		return top, []uvPackage{lock.Packages[i]}
	}
	projects = slices.DeleteFunc(slices.Clone(lock.Packages), func(p uvPackage) bool {
		return p.Source.folder() == "" || !slices.Contains(lock.Manifest.Members, p.Name)
	})
	return top, append(projects, uvPackage{Groups: lock.Manifest.Groups})
}

// conflictName is how a marker names an extra or a group that conflicts with another, as in group-3-app-dev.
func conflictName(kind, project, name string) string {
	return fmt.Sprintf("%s-%d-%s-%s", kind, len(project), project, name)
}

// addUVDependencies gives a node an edge for each dependency, and for each extra that is asked of it.
func (r *reader) addUVDependencies(lock uvLock, from string, dependencies []uvDependency) error {
	for _, dependency := range dependencies {
		candidates := lock.named[dependency.Name]
		i := slices.IndexFunc(candidates, func(index int) bool {
			p := lock.Packages[index]
			return cmp.Or(dependency.Version, p.Version) == p.Version && cmp.Or(dependency.Source, p.Source) == p.Source
		})
		if i < 0 {
			return fmt.Errorf("%.60q is needed but not locked; run uv lock", dependency.Name)
		}
		p := lock.Packages[candidates[i]]
		for _, extra := range slices.Concat([]string{""}, dependency.Extra, dependency.Extras) {
			node := listNode(strconv.Itoa(candidates[i]), extra)
			err := r.connect(from, node, dependency.Marker, func() error {
				if extra == "" {
					return cmp.Or(r.addUVPackage(lock, node, p), r.addUVDependencies(lock, node, p.Dependencies))
				}
				r.choose(conflictName("extra", p.Name, extra))
				return r.addUVDependencies(lock, node, p.Extras[extra])
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) addUVPackage(lock uvLock, node string, p uvPackage) error {
	if folder := p.Source.folder(); folder != "" {
		r.choose(conflictName("project", p.Name, ""))
		_, err := r.addLocal(inside(lock.dir, folder))
		return err
	}
	if p.Source.Registry == "" {
		return notFromIndex(p.Name)
	}
	var hashes []string
	for _, file := range append(p.Wheels, p.Sdist) {
		if hash, ok := packages.ParseHash(file.Hash); ok {
			hashes = append(hashes, hash)
		}
	}
	if hashes == nil { // Then only its index says which package this is.
		r.Indexes = append(r.Indexes, p.Source.Registry)
	}
	return r.pin(node, p.Name, p.Version, hashes)
}
