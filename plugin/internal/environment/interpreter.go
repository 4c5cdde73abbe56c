package environment

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// interpreterParts are the folders of an installation that a running Python needs. The rest stays out of sight, since
// conda keeps tokens and each environment's variables there.
var interpreterParts = []string{"bin", "lib", "lib64", "include", "share", "ssl"}

// usualPlaces returns patterns for the installations of uv, pyenv and conda. A last part of * stands for any name.
func usualPlaces() (patterns []string) {
	home, _ := os.UserHomeDir()
	add := func(base, rest string) {
		if filepath.IsAbs(base) {
			patterns = append(patterns, filepath.Join(base, rest))
		}
	}
	add(os.Getenv("UV_PYTHON_INSTALL_DIR"), "*")
	add(os.Getenv("XDG_DATA_HOME"), "uv/python/*")
	add(home, ".local/share/uv/python/*")
	add(os.Getenv("PYENV_ROOT"), "versions/*")
	add(home, ".pyenv/versions/*")
	add(home, ".conda/envs/*")
	condas := []string{os.Getenv("MAMBA_ROOT_PREFIX"), filepath.Dir(filepath.Dir(os.Getenv("CONDA_EXE"))), "/opt/conda"}
	for _, name := range []string{"miniconda3", "miniconda", "anaconda3", "miniforge3", "mambaforge", "micromamba"} {
		condas = append(condas, filepath.Join(home, name))
	}
	for _, conda := range append(condas, filepath.Join(home, ".local/share/mamba")) {
		add(conda, "")
		add(conda, "envs/*")
	}
	return patterns
}

// BaseInterpreter returns the folders that view must show for its virtual environment to work, if the base interpreter
// is one that uv, pyenv or conda keeps in its usual place.
func BaseInterpreter(view workspace.View) []backend.Link {
	return findVenv(view).managedFolders(view)
}

// managedFolders lets pyvenv.cfg choose among the usual places, and nothing else.
func (v venv) managedFolders(view workspace.View) (folders []backend.Link) {
	if view.Tenant || !view.Confined() || filepath.Base(v.home) != "bin" {
		return nil
	}
	prefix, places := filepath.Dir(v.home), usualPlaces()
	place := prefix
	if slices.Contains(places, filepath.Join(filepath.Dir(prefix), "*")) {
		place = filepath.Dir(prefix)
	} else if !slices.Contains(places, prefix) {
		return nil
	}
	_, realPlace, _ := hostpath.Trace(place)
	// The workspace counts even under read-only, since an earlier call may have written it.
	couldBePlanted := func(link hostpath.Link) bool { return view.Granted(filepath.Dir(link.Path)) }
	for _, part := range interpreterParts {
		named := filepath.Join(prefix, part)
		// uv and pyenv link one installation's name to another's. No link may lead further.
		links, real, info := hostpath.Trace(named)
		if info != nil && info.IsDir() && real != realPlace && hostpath.Within(realPlace, real) &&
			!slices.ContainsFunc(links, couldBePlanted) {
			folders = append(folders, backend.Link{Path: named, Target: real})
		}
	}
	if len(folders) == 0 || folders[0].Path != v.home ||
		!hostpath.Exists(filepath.Join(folders[0].Target, v.python())) {
		return nil
	}
	return folders
}

// python returns the base interpreter's name in its folder.
func (v venv) python() string {
	if v.version == "" {
		return "python3"
	}
	return "python" + minor(v.version)
}

// installerBase returns the base interpreter, and what a sandbox with no workspace must mount to run it. It returns ""
// unless that interpreter is the system's or a managed one.
func (v venv) installerBase(view workspace.View) (python string, mounts []backend.Mount) {
	if folders := v.managedFolders(view); len(folders) > 0 {
		for _, folder := range folders {
			mount := backend.Mount{Path: folder.Target, Access: backend.ReadOnly}
			if view.CheckRead(folder.Target).Allowed && !view.CheckWrite(folder.Target).Allowed &&
				!slices.Contains(mounts, mount) {
				mounts = append(mounts, mount)
			}
		}
		return filepath.Join(folders[0].Target, v.python()), mounts
	}
	python = filepath.Join(v.home, v.python())
	if slices.Contains([]string{"/bin", "/usr/bin", "/usr/local/bin"}, v.home) && hostpath.Exists(python) {
		return python, nil
	}
	return "", nil
}
