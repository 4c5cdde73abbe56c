package guest

import (
	"slices"
	"strings"
)

// An Environment is where a program finds its libraries. Its paths are the sandbox's, and may be empty.
type Environment struct {
	// Venv is a virtual environment to run in, as if it were activated.
	Venv string
	// Sources are the folders of the project's own modules. They come before Packages.
	Sources []string
	// Packages are folders of installed packages, in the order in which they are searched. They come before Venv's.
	Packages []string
}

// Encode returns the Environment as the guest reads it, which is "" for the zero value.
func (e Environment) Encode() string {
	var lines []string
	add := func(kind string, paths ...string) {
		for _, path := range paths {
			if path != "" && !strings.Contains(path, "\n") {
				lines = append(lines, kind+"="+path)
			}
		}
	}
	add("venv", e.Venv)
	add("source", e.Sources...)
	add("packages", e.Packages...)
	return strings.Join(lines, "\n")
}

// Expecting returns a guest's variables with word that its program is likely to have this Environment. If the guest is
// Watched, it then imports the modules to preload from there, while nothing that they try can take effect.
func (e Environment) Expecting(variables []string) []string {
	return append(slices.Clip(variables), guestPrefix+"EXPECTED="+e.Encode())
}
