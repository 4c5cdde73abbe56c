package environment

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// Hint says in one line how to get a module that a program failed to import, or returns "" if there is nothing to say.
// A person at a console is told the flag, and a model the argument.
func (p *Provider) Hint(box *sandbox.Sandbox, needs Needs, module string, console bool) string {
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
	case why != "":
		how = "add it to the image or the project's .venv; it cannot be installed from here, because " + why
	case asked:
		return fmt.Sprintf("module %s is missing although %s was asked for; "+
			"check the names of the module and of its package", module, source.Name)
	case !p.allows(source.Name):
		how = "the operator must first add --allow-package " + source.Name
	}
	if !box.OnHostPython() && exists(filepath.Join(box.View.Root, ".venv")) {
		how += " (a container does not use the workspace's .venv)"
	}
	return fmt.Sprintf("module %s is missing; if it is from the package %s, %s", module, source.Name, how)
}

// folderWith returns the workspace, or a folder directly in it, that holds a module.
func folderWith(view workspace.View, module string) string {
	root, err := os.OpenRoot(view.Root)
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
		folder := filepath.Join(view.Root, name)
		for _, file := range []string{module + ".py", filepath.Join(module, "__init__.py")} {
			_, err := root.Lstat(filepath.Join(name, file))
			if err == nil && folder != view.Folder() && view.CheckRead(filepath.Join(folder, file)).Allowed {
				return folder
			}
		}
	}
	return ""
}
