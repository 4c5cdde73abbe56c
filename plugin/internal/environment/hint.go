package environment

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// Hint says in one line how to get a module that a program failed to import, or returns "" if there is nothing to say.
// A person at a console is told the flag, and a model the argument.
func (p *Provider) Hint(box *sandbox.Sandbox, needs Needs, module string, console bool) string {
	hint := p.howToGet(box, needs, module, console)
	if hint == "" || box.OnHostPython() || needs.project != nil {
		return hint
	}
	if v := findVenv(box.View); v.path != "" {
		hint += fmt.Sprintf(" (the workspace's %s was not used, as a container cannot run it; "+
			"the operator can add --project to build the environment, or use --backend native)", filepath.Base(v.path))
	}
	return hint
}

func (p *Provider) howToGet(box *sandbox.Sandbox, needs Needs, module string, console bool) string {
	source, ok := packages.Provider(module)
	if !ok {
		return ""
	}
	// Nobody should be sent to the index for a name that is the project's own.
	if folder := folderWith(box.View, module); folder != "" {
		return fmt.Sprintf("module %s is in %s, and only the working directory is on sys.path; "+
			"make that folder the workdir, or add it to sys.path", module, folder)
	}
	how := fmt.Sprintf("call again with packages: [%q]", source.Text)
	if console {
		how = fmt.Sprintf("run again with --with '%s'", source.Text)
	}
	asked := slices.ContainsFunc(needs.Requirements, func(r packages.Requirement) bool { return r.Name == source.Name })
	switch why := cmp.Or(p.whyOff, cannotInstall(box)); {
	case why != "" && box.View.Root == "":
		how = "add it to the image, since grade sees no .venv; it cannot be installed from here, because " + why
	case why != "":
		how = "add it to the image or the project's .venv; it cannot be installed from here, because " + why
	case asked:
		return fmt.Sprintf("module %s is missing although %s was asked for; "+
			"check the names of the module and of its package", module, source.Name)
	case !p.allows(source.Name):
		how = "the operator must first add --allow-package " + source.Name
	}
	return fmt.Sprintf("module %s is missing; if it is from the package %s, %s", module, source.Name, how)
}

// folderWith returns the workspace, or a folder directly in it, that holds a module.
func folderWith(view workspace.View, module string) string {
	if view.Root == "" {
		return ""
	}
	f, module := files{view}, moduleName(module)
	for _, name := range append(view.Names(view.Root, 256), ".") {
		folder := filepath.Join(view.Root, name)
		if folder != view.Folder() && (f.has(filepath.Join(folder, module+".py")) || f.isModule(folder, module)) {
			return folder
		}
	}
	return ""
}
