// Package project reads what Python code needs, from a lock file, pyproject.toml, a requirements file or a script.
//
// Those files are hostile. They are only parsed: no build backend or setup.py is run, and no address in them is used.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

const (
	maxLockFile         = 16 << 20
	maxRequirementsFile = 4 << 20
	maxPyproject        = 1 << 20
	// maxEdges bounds the dependencies that are followed.
	maxEdges = 100_000
	// maxFiles bounds the files that are read for one project, through includes and local dependencies.
	maxFiles = 200
)

// Files is the part of the host that programs may read.
type Files interface {
	// Open opens a regular file.
	Open(path string) (io.ReadCloser, error)
	// HasModules reports whether a folder holds a module or a regular package.
	HasModules(folder string) bool
}

// A Project is what has to be installed, and what has to be on the path, for a project's code to run.
type Project struct {
	// File is the file that decided this.
	File string
	packages.Spec
	// Graph says which of the requirements apply. If it is Locked, it has their dependencies too.
	Graph  packages.Graph
	Locked bool
	// Local lists the project itself and the dependencies that lie beside it, as far as they have names.
	Local []packages.Local
	// Sources are the folders from which their modules are imported.
	Sources []string
	Notes   []string
}

// A reader gathers one Project.
type reader struct {
	Project
	files  Files
	root   string
	opened int
	edges  int
	// groups are the dependency groups that the operator chose, if any.
	groups []string
	// seen has what was read or expanded already, so that a cycle ends.
	seen       map[string]bool
	pyprojects map[string]*pyproject
}

// Folders returns folder and those above it, as far as root. For a folder outside root, it returns root alone.
func Folders(root, folder string) (folders []string) {
	for ; folder != root && hostpath.Within(root, folder); folder = filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	return append(folders, root)
}

// Read reads the nearest project from folder up to root, which is the workspace. Unless groups is empty, they replace
// the project's default groups.
func Read(files Files, root, folder string, groups []string) (Project, error) {
	r := newReader(files, root)
	r.groups = groups
	for _, dir := range Folders(root, folder) {
		for _, read := range []func(dir string) (bool, error){
			r.readUVLock, r.readPylock, r.readPyproject, r.readRequirementsTxt, r.readGroupsAlone,
		} {
			found, err := read(dir)
			if found && err == nil {
				_, err = r.addLocal(dir)
			}
			if found || err != nil {
				return r.Project, err
			}
		}
	}
	return Project{}, errors.New("there is no uv.lock, pylock.toml, requirements.txt, or pyproject.toml with a " +
		"[project], from the working directory up to the workspace; add one, or leave --project out")
}

// Sources returns the folders that hold the modules of the nearest project, as well as can be told. It never fails.
func Sources(files Files, root, folder string) []string {
	r := newReader(files, root)
	folders := Folders(root, folder)
	i := slices.IndexFunc(folders, func(dir string) bool {
		return r.has(filepath.Join(dir, "pyproject.toml")) || r.has(filepath.Join(dir, "setup.py"))
	})
	if i < 0 {
		i = len(folders) - 1
	}
	described, _ := r.pyproject(folders[i])
	return described.sources(files, folders[i])
}

func newReader(files Files, root string) *reader {
	r := &reader{files: files, root: root, seen: map[string]bool{}, pyprojects: map[string]*pyproject{}}
	r.Graph.Edges = map[string][]string{}
	return r
}

// first reports whether this is the first time that it is asked about these parts.
func (r *reader) first(parts ...string) bool {
	key := strings.Join(parts, "\x00")
	seen := r.seen[key]
	r.seen[key] = true
	return !seen
}

func (r *reader) has(path string) bool {
	file, err := r.files.Open(path)
	if err == nil {
		file.Close()
	}
	return err == nil
}

// name returns a path as messages show it.
func (r *reader) name(path string) string {
	if relative, err := filepath.Rel(r.root, path); err == nil && filepath.IsLocal(relative) {
		path = relative
	}
	return inert.LineOf(path, 200)
}

// fault says in which file an error lies. It returns nil for nil.
func (r *reader) fault(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.name(path), err)
}

// read passes the text of a file of at most limit bytes to use, and reports whether the file exists.
func (r *reader) read(path string, limit int, use func(text string) error) (found bool, err error) {
	file, err := r.files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return true, r.fault(path, errors.New(inert.Line(err.Error())))
	}
	defer file.Close()
	if r.opened++; r.opened > maxFiles {
		return true, fmt.Errorf("the project is over the limit of %d files", maxFiles)
	}
	text, err := io.ReadAll(io.LimitReader(usertext.Reader(file), int64(limit)+1))
	if len(text) > limit {
		err = fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	} else if err == nil {
		err = use(string(text))
	}
	return true, r.fault(path, err)
}

// decode reads a TOML file as read does.
func (r *reader) decode(path string, limit int, into any) (found bool, err error) {
	return r.read(path, limit, func(text string) error { return decodeTOML(text, 0, into) })
}

// lines splits text at any system's line ends.
func lines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// inside resolves a path that a file in dir gives.
func inside(dir, path string) string {
	if path = filepath.FromSlash(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
