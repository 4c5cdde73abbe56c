package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// Packages says what programs may have installed. The zero value allows any
// wheel from PyPI, unless the policy closes public addresses.
type Packages struct {
	// Off refuses every program that asks for a package.
	Off bool
	// Index is the URL of a package index, which may hold user:password@.
	Index string
	// Allow, unless it is empty, names the only packages that may be installed.
	// It covers dependencies too.
	Allow []string
	// Builds lets the installer run the build of a package that has no wheel.
	Builds bool
	// Requirements is a requirements file for every program, absolute or
	// relative to the workspace.
	Requirements string
}

// An installation is a session's Packages, checked.
type installation struct {
	index  packages.Index
	cache  packages.Cache
	allow  []string
	builds bool
	file   string
	// off says why nothing can be installed, if so.
	off string
}

func newInstallation(config Config) (installation, error) {
	p := config.Packages
	in := installation{cache: packages.Cache{StateDir: config.StateDir}, builds: p.Builds, file: p.Requirements}
	var f faults
	var err error
	if in.index, err = packages.ParseIndex(p.Index); err != nil {
		f.add("--package-index: %w", err)
	}
	for _, text := range p.Allow {
		name, err := packages.ParseName(text)
		if err != nil {
			f.add("--allow-package: %w", err)
		}
		in.allow = append(in.allow, name)
	}
	slices.Sort(in.allow)
	switch {
	case p.Off:
		in.off = "the operator switched that off (--packages=false)"
	case strings.TrimSpace(p.Index) == "" && config.Policy.Network.Public == policy.PublicNone:
		in.off = "--public-net is none; the operator can name an index with --package-index"
	}
	return in, f.err()
}

// folders returns what every confined sandbox mounts. It is one folder for all
// entries, so that a spare serves whichever a program turns out to need.
func (in installation) folders() ([]string, error) {
	return []string{in.cache.Dir()}, in.cache.Prepare()
}

func (in installation) allows(name string) bool {
	return len(in.allow) == 0 || slices.Contains(in.allow, name)
}

// needs is what a program asks of its interpreter.
type needs = packages.Script

// requirements gathers and checks what the call, its source and the operator's file ask for.
func (in installation) requirements(r *run) (needs, error) {
	if len(r.args.packages) > packages.MaxRequirements {
		return needs{}, refuse("too_large", "packages is over the limit of %d requirements", packages.MaxRequirements)
	}
	var f faults
	all, err := packages.ReadScript(r.args.source)
	if err != nil {
		f.add("the program's PEP 723 block, %w", err)
	}
	for i, text := range r.args.packages {
		requirement, err := packages.Parse(text)
		if err != nil {
			f.add("package %d: %w", i+1, err)
		}
		all.Requirements = append(all.Requirements, requirement)
	}
	if in.file != "" {
		listed, err := in.readFile(r.at)
		if err != nil {
			f.add("the requirements file %s: %w", in.file, err)
		}
		all.Requirements = append(all.Requirements, listed...)
	}
	if err := f.err(); err != nil || len(all.Requirements) == 0 {
		return all, err
	}
	if in.off != "" {
		return all, refuse("denied", "%s cannot be installed, because %s", nameList(packages.Texts(all.Requirements)), in.off)
	}
	for _, each := range all.Requirements {
		// One with a marker may not apply here. If it does, the mirror refuses it.
		if !in.allows(each.Name) && !strings.Contains(each.Text, ";") {
			return all, refuse("denied", "%s is not among the allowed packages (%s); the operator can add --allow-package %[1]s", each.Name, nameList(in.allow))
		}
	}
	return all, nil
}

func (in installation) readFile(at *place) ([]packages.Requirement, error) {
	if err := at.screen(against(at.workspace, in.file)); err != nil {
		return nil, err
	}
	file, err := hostfs.Open(at.files, against(at.workspace, in.file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it is not in the workspace; create it, or correct --requirements")
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return packages.ReadFile(file)
}

func nameList(names []string) string {
	if len(names) > 10 {
		names = append(names[:10:10], fmt.Sprintf("%d more", len(names)-10))
	}
	return strings.Join(names, ", ")
}

// hint says in one line how to get a module that a program failed to import.
func (in installation) hint(r *run, module string) []string {
	provider, ok := packages.Provider(module)
	if !ok {
		return nil
	}
	// Nobody should be sent to the index for a name that is the project's own.
	if folder := r.folderWith(module); folder != "" {
		return []string{fmt.Sprintf("module %s is in %s, and only the working directory is on sys.path; make that folder the workdir, or add it to sys.path", module, folder)}
	}
	how := fmt.Sprintf("call again with packages: [%q]", provider.Text)
	if r.call.Console != nil {
		how = fmt.Sprintf("run again with --with '%s'", provider.Text)
	}
	switch why := cmp.Or(in.off, r.sandbox.cannotInstall()); {
	case why != "":
		how = "add it to the image or the project's .venv; it cannot be installed from here, because " + why
	case slices.ContainsFunc(r.requirements.Requirements, func(asked packages.Requirement) bool { return asked.Name == provider.Name }):
		return []string{fmt.Sprintf("module %s is missing although %s was asked for; check the names of the module and of its package", module, provider.Name)}
	case !in.allows(provider.Name):
		how = "the operator must first add --allow-package " + provider.Name
	}
	if r.sandbox.Info().Python == "" && exists(filepath.Join(r.at.workspace, ".venv")) {
		how += " (a container does not use the workspace's .venv)"
	}
	return []string{fmt.Sprintf("module %s is missing; if it is from the package %s, %s", module, provider.Name, how)}
}

// folderWith returns the workspace, or a folder directly in it, that holds a module.
func (r *run) folderWith(module string) string {
	root, err := os.OpenRoot(r.at.workspace)
	if err != nil {
		return ""
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return ""
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(256)
	module, _, _ = strings.Cut(module, ".")
	for _, name := range append(names, ".") {
		for _, file := range []string{filepath.Join(name, module+".py"), filepath.Join(name, module, "__init__.py")} {
			folder := filepath.Join(r.at.workspace, name)
			if _, err := root.Lstat(file); err == nil && folder != r.workdir && r.at.files.CheckRead(filepath.Join(r.at.workspace, file)).Allowed {
				return folder
			}
		}
	}
	return ""
}

func (in installation) describe() string {
	switch {
	case in.off != "":
		return "Packages cannot be installed."
	case len(in.allow) > 0:
		return "Name missing libraries in packages, not with pip; only these are allowed: " + nameList(in.allow) + "."
	}
	return "Name missing libraries in packages, not with pip; they are cached, and must be named in each call."
}
