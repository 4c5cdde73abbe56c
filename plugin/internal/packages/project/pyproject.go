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

// A pyproject is what we use of a pyproject.toml. Where a folder has none, it is empty.
type pyproject struct {
	Project struct {
		Name, Version string
		Python        string `toml:"requires-python"`
		Dynamic       []string
		Dependencies  []string
		Extras        map[string][]string `toml:"optional-dependencies"`
		Scripts       map[string]string
		EntryPoints   map[string]map[string]string `toml:"entry-points"`
	}
	// Each item of a group is a requirement, or a table that includes another group.
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   map[string]any

	path string
	// elsewhere maps the packages that do not come from an index to the table that says so. addSettings fills it.
	elsewhere map[string]string
}

// pyproject returns a folder's pyproject.toml. It is never nil.
func (r *reader) pyproject(dir string) (*pyproject, error) {
	if known := r.pyprojects[dir]; known != nil {
		return known, nil
	}
	p := &pyproject{path: filepath.Join(dir, "pyproject.toml")}
	r.pyprojects[dir] = p
	_, err := r.decode(p.path, maxPyproject, p)
	return p, err
}

// listsDependencies reports whether the project's dependencies can be known without building it.
func (p *pyproject) listsDependencies() bool {
	return p.Project.Name != "" && !slices.Contains(p.Project.Dynamic, "dependencies")
}

// readPyproject takes the dependencies and the chosen groups.
func (r *reader) readPyproject(dir string) (bool, error) {
	p, err := r.pyproject(dir)
	if p.Project.Name == "" && len(p.Project.Dependencies) > 0 {
		return true, r.fault(p.path, errors.New("its [project] has no name; add one"))
	}
	if err != nil || !p.listsDependencies() {
		return false, err
	}
	if found, err := r.readEnclosingUVLock(dir); found || err != nil {
		return found, err
	}
	r.File = r.name(p.path)
	r.Python, err = packages.ParsePythonRange(p.Project.Python)
	return true, r.fault(p.path, cmp.Or(err, r.addProject(p, "", nil, ""), r.addGroups(p)))
}

// readGroupsAlone is the last resort, for a pyproject.toml that does not list a project's dependencies.
func (r *reader) readGroupsAlone(dir string) (bool, error) {
	p, _ := r.pyproject(dir)
	if p.Project.Name != "" || member(p.Tool, "poetry") != nil {
		return true, r.fault(p.path, errors.New("its dependencies are not under [project], and finding them would "+
			"run its build; export them to a requirements.txt or a pylock.toml"))
	}
	if len(p.Groups) == 0 {
		return false, nil
	}
	r.File = r.name(p.path)
	return true, r.fault(p.path, r.addGroups(p))
}

// addProject makes a node need p's dependencies and some of its extras, where a marker holds.
func (r *reader) addProject(p *pyproject, from string, extras []string, marker string) error {
	for _, extra := range append([]string{""}, extras...) {
		node := listNode(r.name(p.path), normal(extra))
		err := r.connect(from, node, marker, func() error {
			if extra == "" {
				return cmp.Or(r.addSettings(p), r.addAll(p, node, "dependencies", p.Project.Dependencies))
			}
			listed, found := byName(p.Project.Extras, extra)
			if !found {
				return fmt.Errorf("there is no extra %.60q under [project.optional-dependencies]", extra)
			}
			r.choose(extra)
			return r.addAll(p, node, "the extra "+extra, listed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// defaultGroups returns the groups that uv installs unless told otherwise, given all that there are.
func (p *pyproject) defaultGroups(all []string) []string {
	switch named := member(p.Tool, "uv", "default-groups"); {
	case named == "all":
		return all
	case named == nil && slices.Contains(all, "dev"):
		return []string{"dev"}
	default:
		return texts(named)
	}
}

func (p *pyproject) groupNames() (names []string) {
	for name := range p.Groups {
		names = append(names, normal(name))
	}
	if member(p.Tool, "uv", "dev-dependencies") != nil {
		names = append(names, "dev")
	}
	return names
}

func (r *reader) addGroups(p *pyproject) error {
	groups, err := r.chooseGroups(p.groupNames(), p.defaultGroups(p.groupNames()))
	for _, name := range groups {
		err = cmp.Or(err, r.addSettings(p), r.addGroup(p, "", name))
	}
	return err
}

func (r *reader) addGroup(p *pyproject, from, name string) error {
	node := listNode("group", normal(name))
	return r.connect(from, node, "", func() error {
		listed, found := byName(p.Groups, name)
		if old := member(p.Tool, "uv", "dev-dependencies"); old != nil && normal(name) == "dev" {
			listed = slices.Concat(listed, items(old))
		} else if !found {
			return fmt.Errorf("there is no group %.60q under [dependency-groups]", name)
		}
		for _, item := range listed {
			if included, ok := member(item, "include-group").(string); ok {
				if err := r.addGroup(p, node, included); err != nil {
					return err
				}
			} else if _, ok := item.(string); !ok {
				return fmt.Errorf("the group %.60q has an item that is no requirement or include-group", name)
			}
		}
		return r.addAll(p, node, fmt.Sprintf("the group %.60q", name), texts(listed))
	})
}

// addAll makes a node need the requirements of one of p's lists. where names that list.
func (r *reader) addAll(p *pyproject, from, where string, list []string) error {
	for i, text := range list {
		requirement, err := packages.Parse(text)
		switch _, marker, _ := strings.Cut(requirement.Text, ";"); {
		case err != nil:
			err = fmt.Errorf("%s, item %d: %w", where, i+1, err)
		case requirement.Name == normal(p.Project.Name):
			err = r.addProject(p, from, requirement.Extras(), marker)
		case p.elsewhere[requirement.Name] != "":
			err = fmt.Errorf("%s comes from %s, and what the index has under that name may be someone else's; "+
				"drop it from the dependencies and put its folder on sys.path, or in a project run uv lock",
				requirement.Name, p.elsewhere[requirement.Name])
		default:
			err = r.require(from, requirement)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
