package project

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

var (
	includeForm = pattern(`(?i)^(?:-r\s*|--requirement[=\s]\s*)["']?(.+?)["']?$`)
	// localForm matches a folder, which may have extras: after -e, or alone if it starts with a dot.
	localForm = pattern(`(?i)^(?:(?:-e\s*|--editable[=\s]\s*)["']?(?:file:)?([^:@\[]+?)|["']?(\.[^:@\[]*?))` +
		`(?:\[([\w\s,.-]*)\])?["']?$`)
)

// readRequirements reads requirements.txt with the files that it includes.
func (r *reader) readRequirements(dir string) (bool, error) {
	path := filepath.Join(dir, "requirements.txt")
	r.File = r.name(path)
	return r.include(dir, path)
}

// include reads one requirements file. As in pip, an included file is relative to that one, and a folder to dir.
func (r *reader) include(dir, path string) (found bool, err error) {
	if !r.first(path) {
		return true, nil
	}
	return r.read(path, func(file io.Reader) error {
		return packages.ScanFile(file, func(entry string) error {
			if parts := includeForm().FindStringSubmatch(entry); parts != nil {
				if strings.Contains(parts[1], "://") {
					return errors.New("-r takes a file in the workspace, not a URL")
				}
				included := inside(filepath.Dir(path), parts[1])
				found, err := r.include(dir, included)
				if !found {
					return fmt.Errorf("%s does not exist", r.name(included))
				}
				return err
			}
			if parts := localForm().FindStringSubmatch(entry); parts != nil {
				extras := strings.Fields(strings.ReplaceAll(parts[3], ",", " "))
				return r.addFolder(inside(dir, parts[1]+parts[2]), extras)
			}
			requirement, err := packages.ParseEntry(entry)
			if err != nil {
				return err
			}
			return r.require(requirement)
		})
	})
}

// addFolder adds a local project with its dependencies.
func (r *reader) addFolder(dir string, extras []string) error {
	p, err := r.addLocal(dir)
	switch {
	case err != nil:
		return err
	case p.listsDependencies():
		return r.fault(p.path, r.addDependencies(p, extras))
	case !r.first(dir, "note"):
	case r.has(p.path) || r.has(filepath.Join(dir, "setup.py")):
		r.Notes = append(r.Notes, fmt.Sprintf("the dependencies of the project in %q are not under [project] in a "+
			"pyproject.toml, so only those in %s were installed", r.name(dir), r.File))
	default:
		return fmt.Errorf("%q is not a folder with a pyproject.toml or a setup.py", r.name(dir))
	}
	return nil
}
