package project

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

var (
	versionForm = packages.Pattern(`^\w[\w.+!-]{0,99}$`)
	commandForm = packages.Pattern(`^\w[\w.+-]{0,99}$`)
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
		texts(member(p.Tool, "setuptools", "package-dir", "")),
		texts(member(p.Tool, "setuptools", "packages", "find", "where")),
		texts(member(p.Tool, "uv", "build-backend", "module-root")),
		texts(member(p.Tool, "pdm", "build", "package-dir")), texts(member(p.Tool, "maturin", "python-source")),
	)
	for _, pkg := range texts(member(p.Tool, "hatch", "build", "targets", "wheel", "packages")) {
		named = append(named, path.Dir(path.Clean(pkg)))
	}
	for _, pkg := range items(member(p.Tool, "poetry", "packages")) {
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
