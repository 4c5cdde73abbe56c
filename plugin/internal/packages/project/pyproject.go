package project

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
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

// readPyproject takes the dependencies and the dev group.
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
	if r.Python, err = packages.ParsePythonRange(p.Project.Python); err == nil {
		err = cmp.Or(r.addDependencies(p, nil), r.addDev(p))
	}
	return true, r.fault(p.path, err)
}

// readGroupsAlone is the last resort, for a pyproject.toml that does not list a project's dependencies.
func (r *reader) readGroupsAlone(dir string) (bool, error) {
	p, _ := r.pyproject(dir)
	if p.Project.Name != "" || p.tool("poetry") != nil {
		return true, r.fault(p.path, errors.New("its dependencies are not under [project], and finding them would "+
			"run its build; export them to a requirements.txt or a pylock.toml"))
	}
	r.File = r.name(p.path)
	return len(p.Groups) > 0, r.fault(p.path, r.addDev(p))
}

func (r *reader) addDependencies(p *pyproject, extras []string) error {
	if r.first(p.path, "dependencies") {
		if err := r.addAll(p, "dependencies", p.Project.Dependencies); err != nil {
			return err
		}
	}
	for _, extra := range extras {
		if !r.first(p.path, "extra", extra) {
			continue
		}
		listed, found := byName(p.Project.Extras, extra)
		if !found {
			return fmt.Errorf("there is no extra %.60q under [project.optional-dependencies]", extra)
		}
		if err := r.addAll(p, "the extra "+extra, listed); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addDev(p *pyproject) error {
	if _, found := byName(p.Groups, "dev"); found {
		if err := r.addGroup(p, "dev"); err != nil {
			return err
		}
	}
	return r.addAll(p, "dev-dependencies", texts(p.tool("uv", "dev-dependencies")))
}

func (r *reader) addGroup(p *pyproject, name string) error {
	if !r.first(p.path, "group", name) {
		return nil
	}
	items, found := byName(p.Groups, name)
	if !found {
		return fmt.Errorf("there is no group %.60q under [dependency-groups]", name)
	}
	for _, item := range items {
		if included, ok := member(item, "include-group").(string); ok {
			if err := r.addGroup(p, included); err != nil {
				return err
			}
		} else if _, ok := item.(string); !ok {
			return fmt.Errorf("the group %.60q has an item that is neither a requirement nor an include-group", name)
		}
	}
	return r.addAll(p, fmt.Sprintf("the group %.60q", name), texts(items))
}

// addAll adds the requirements of one of p's lists. where names that list.
func (r *reader) addAll(p *pyproject, where string, list []string) error {
	sources, _ := p.tool("uv", "sources").(map[string]any)
	for i, text := range list {
		requirement, err := packages.Parse(text)
		if err != nil {
			return fmt.Errorf("%s, item %d: %w", where, i+1, err)
		}
		if _, elsewhere := byName(sources, requirement.Name); requirement.Name == normal(p.Project.Name) {
			err = r.addDependencies(p, requirement.Extras())
		} else if elsewhere {
			// What the index has under that name may be someone else's.
			err = fmt.Errorf("%s is under [tool.uv.sources], which only a lock file settles; run uv lock",
				requirement.Name)
		} else {
			err = r.require(requirement)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var (
	versionForm = pattern(`^\w[\w.+!-]{0,99}$`)
	commandForm = pattern(`^\w[\w.+-]{0,99}$`)
)

// addLocal makes the project in dir importable where it lies.
func (r *reader) addLocal(dir string) (*pyproject, error) {
	p, err := r.pyproject(dir)
	if err != nil || !r.first(dir, "local") {
		return p, err
	}
	if len(r.pyprojects) > maxFiles {
		return p, fmt.Errorf("the project is over the limit of %d folders", maxFiles)
	}
	r.Sources = append(r.Sources, p.sources(r.files, dir)...)
	if p.Project.Name == "" {
		return p, nil
	}
	local := packages.Local{
		// A version that only a build could tell is left at 0.
		Version:     cmp.Or(p.Project.Version, "0"),
		EntryPoints: map[string]map[string]string{},
	}
	if local.Name, err = packages.ParseName(p.Project.Name); err != nil {
		return p, r.fault(p.path, err)
	}
	if !versionForm().MatchString(local.Version) {
		return p, r.fault(p.path, fmt.Errorf("%.60q is not a version", local.Version))
	}
	maps.Copy(local.EntryPoints, p.Project.EntryPoints)
	delete(local.EntryPoints, "console_scripts")
	for name := range p.Project.Scripts {
		if !commandForm().MatchString(name) {
			return p, r.fault(p.path, fmt.Errorf("%.60q cannot be the name of a script", name))
		}
		local.EntryPoints["console_scripts"] = p.Project.Scripts
	}
	r.Local = append(r.Local, local)
	return p, nil
}

// sources returns the folders of the project's modules: those that its build backend is told, or else the usual ones.
func (p *pyproject) sources(files Files, dir string) (folders []string) {
	named := slices.Concat(
		texts(p.tool("setuptools", "package-dir", "")), texts(p.tool("setuptools", "packages", "find", "where")),
		texts(p.tool("uv", "build-backend", "module-root")), texts(p.tool("pdm", "build", "package-dir")),
		texts(p.tool("maturin", "python-source")),
	)
	for _, pkg := range texts(p.tool("hatch", "build", "targets", "wheel", "packages")) {
		named = append(named, path.Dir(path.Clean(pkg)))
	}
	poetry, _ := p.tool("poetry", "packages").([]any)
	for _, pkg := range poetry {
		from, _ := member(pkg, "from").(string)
		named = append(named, from)
	}
	if len(named) == 0 {
		named = []string{"src"}
		if !files.HasModules(filepath.Join(dir, "src")) {
			named = append(named, ".") // src is missing, or holds a namespace package or another language.
		}
	}
	const maxSources = 10
	for _, name := range named[:min(len(named), maxSources)] {
		// These become one variable, PYTHONPATH.
		if filepath.IsLocal(cmp.Or(name, ".")) && len(name) < 200 && !strings.ContainsAny(name, "\x00:;") {
			folders = append(folders, inside(dir, name))
		}
	}
	return slices.Compact(folders)
}

// tool returns a value under [tool], or nil. Other programs' settings have whatever form they like.
func (p *pyproject) tool(keys ...string) any {
	var value any = p.Tool
	for _, key := range keys {
		value = member(value, key)
	}
	return value
}

func member(value any, key string) any {
	table, _ := value.(map[string]any)
	return table[key]
}

// texts returns a string, or the strings of a list.
func texts(value any) (all []string) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		if text, ok := item.(string); ok {
			all = append(all, text)
		}
	}
	return all
}

// byName looks up a package, an extra or a group, whose names are the same in any case and with any separators.
func byName[V any](table map[string]V, name string) (value V, found bool) {
	if value, found = table[name]; found || len(table) > packages.MaxRequirements {
		return value, found
	}
	name = normal(name)
	for key, value := range table {
		if normal(key) == name {
			return value, true
		}
	}
	return value, false
}

func normal(name string) string {
	isSeparator := func(r rune) bool { return r == '-' || r == '_' || r == '.' }
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), isSeparator), "-")
}
