package environment

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages/project"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// A venv is a virtual environment in the workspace. It is only read here: the guest finds out whether it works.
type venv struct {
	// path is empty if there is none.
	path string
	// home and version are what its pyvenv.cfg claims: the folder of its base interpreter, and a text such as 3.12.4.
	home, version string
}

// findVenv returns the nearest .venv or venv from the working directory up to the workspace.
func findVenv(view workspace.View) venv {
	if view.Root == "" {
		return venv{}
	}
	for _, folder := range project.Folders(view.Root, view.Folder()) {
		for _, name := range []string{".venv", "venv"} {
			path := filepath.Join(folder, name)
			if !view.CheckRead(path).Allowed || !hostpath.Exists(path) {
				continue
			}
			// A folder that is named venv and has no such file may be the project's own code.
			config := files{view}.head(filepath.Join(path, "pyvenv.cfg"), 64<<10)
			if config != "" || name == ".venv" {
				return parseVenv(path, config)
			}
		}
	}
	return venv{}
}

var versionForm = packages.Pattern(`^\d{1,9}\.\d{1,9}(\.[\w.+]{0,20})?$`)

func parseVenv(path, config string) venv {
	v := venv{path: path}
	for line := range strings.Lines(usertext.Decode(config)) {
		key, value, _ := strings.Cut(line, "=")
		switch value = strings.TrimSpace(value); strings.ToLower(strings.TrimSpace(key)) {
		case "home":
			v.home = filepath.Clean(value)
		case "version", "version_info":
			if versionForm().MatchString(value) {
				v.version = value
			}
		}
	}
	return v
}

// minor returns the first two numbers of a version, which decide what packages suit it.
func minor(version string) string {
	parts := strings.SplitN(version, ".", 3)
	return strings.Join(parts[:min(len(parts), 2)], ".")
}

// site returns the folder of the environment's packages, or "".
func (v venv) site(f files) string {
	lib := filepath.Join(v.path, "lib")
	for _, name := range f.names(lib) {
		if strings.TrimSuffix(name, "t") == "python"+minor(v.version) {
			return filepath.Join(lib, name, "site-packages")
		}
	}
	return ""
}

// An inventory is what a folder of packages holds.
type inventory struct {
	Folder string
	// Entries are the names that change when a package is added, removed, upgraded or made editable.
	Entries []string
}

func takeInventory(f files, folder string) inventory {
	if folder == "" {
		return inventory{}
	}
	return inventory{folder, slices.DeleteFunc(f.names(folder), func(name string) bool {
		return !slices.Contains([]string{".dist-info", ".egg-link", ".pth"}, filepath.Ext(name))
	})}
}

// read describes the packages to an installer, and names those that were installed from a folder: the project's own.
func (in inventory) read(f files) (present []packages.Distribution, own []string) {
	room := 16 << 20
	for _, entry := range in.Entries {
		path, kind := filepath.Join(in.Folder, entry), filepath.Ext(entry)
		spelled, isOwn := strings.TrimSuffix(entry, kind), kind == ".egg-link"
		if kind == ".dist-info" {
			spelled, _, _ = strings.Cut(spelled, "-")
			isOwn = strings.Contains(f.head(filepath.Join(path, "direct_url.json"), 8<<10), `"dir_info"`)
			metadata := essentials(f.head(filepath.Join(path, "METADATA"), 256<<10))
			if room -= len(metadata); metadata != "" && room > 0 {
				present = append(present, packages.Distribution{Folder: entry, Metadata: metadata})
			}
		}
		if name, err := packages.ParseName(spelled); err == nil && isOwn {
			own = append(own, name)
		}
	}
	return present, own
}

// essentials keeps a package's name and version, and what its extras need. Its other dependencies are there already.
func essentials(metadata string) string {
	var kept strings.Builder
	for line := range strings.Lines(metadata) {
		if strings.TrimRight(line, "\r\n") == "" {
			break
		}
		key, value, _ := strings.Cut(line, ":")
		forExtra := key == "Requires-Dist" && strings.Contains(value, "extra") && !strings.Contains(value, "@")
		if forExtra || key == "Name" || key == "Version" || key == "Provides-Extra" {
			kept.WriteString(strings.TrimSpace(line) + "\n")
		}
	}
	return kept.String()
}
