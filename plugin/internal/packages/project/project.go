// Package project reads what a project in the workspace needs from its lock file, pyproject.toml or requirements.txt.
//
// Those files are hostile. They are only parsed: no build backend or setup.py is run, and no address in them is used.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

const (
	maxLockFile  = 16 << 20
	maxPyproject = 1 << 20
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
	// Script has the requirements, and the versions of Python that will do.
	packages.Script
	// Lock, if there is one, says which of the requirements apply. Nothing else is then installed.
	Lock packages.Lock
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

// Read reads the nearest project from folder up to root, which is the workspace.
func Read(files Files, root, folder string) (Project, error) {
	r := newReader(files, root)
	for _, dir := range Folders(root, folder) {
		for _, read := range []func(dir string) (bool, error){
			r.readUVLock, r.readPylock, r.readPyproject, r.readRequirements, r.readGroupsAlone,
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
	return &reader{files: files, root: root, seen: map[string]bool{}, pyprojects: map[string]*pyproject{}}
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

// read passes a file to use, and reports whether it exists.
func (r *reader) read(path string, use func(io.Reader) error) (found bool, err error) {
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
	return true, r.fault(path, use(file))
}

// decode reads a TOML file of at most limit bytes, and reports whether it exists.
func (r *reader) decode(path string, limit int, into any) (found bool, err error) {
	return r.read(path, func(file io.Reader) error {
		text, err := packages.ReadText(file, limit)
		if err != nil {
			return err
		}
		valid := []byte(strings.ToValidUTF8(text, "\ufffd"))
		if err := packages.CheckTOMLSize(valid); err != nil {
			return err
		}
		if err = toml.Unmarshal(valid, into); err == nil {
			return nil
		}
		line, cause := packages.ExplainTOML(err)
		if line > 0 {
			cause = fmt.Sprintf("line %d: %s", line, cause)
		}
		return fmt.Errorf("%s; correct the TOML", cause)
	})
}

func (r *reader) require(requirement packages.Requirement) error {
	if len(r.Requirements) == packages.MaxRequirements {
		return packages.ErrTooMany
	}
	r.Requirements = append(r.Requirements, requirement)
	return nil
}

// inside resolves a path that a file in dir gives.
func inside(dir, path string) string {
	if path = filepath.FromSlash(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// pattern compiles when first used, so that a call without a project pays nothing.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}
