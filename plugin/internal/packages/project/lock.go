package project

import (
	"fmt"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// Markers that always hold, and never do. They replace tests of which extras and groups were chosen.
const always, never = "python_version >= '0'", "python_version < '0'"

var hashForm = pattern(`^[0-9a-f]{64}$`)

// pin requires an exact version from the index, and returns the requirement's text. A lock file's addresses are
// ignored: its hashes make sure that the operator's index serves the same files.
func (r *reader) pin(name, version string, hashes []string) (string, error) {
	requirement, err := packages.Parse(name + "==" + version)
	if err != nil || !versionForm().MatchString(version) || requirement.Name != normal(name) {
		return "", fmt.Errorf("%.60q %.40q is not a package with a version", name, version)
	}
	for _, hash := range hashes {
		if hash = strings.ToLower(hash); hashForm().MatchString(hash) {
			requirement.Hashes = append(requirement.Hashes, hash)
		}
	}
	if len(hashes) > 0 && len(requirement.Hashes) == 0 {
		return "", fmt.Errorf("%s has no valid SHA-256 hash; lock it again", requirement.Name)
	}
	return requirement.Text, r.require(requirement)
}

func notFromIndex(name string) error {
	return fmt.Errorf("%.60q comes from a repository, an address or a file, and packages come only from the index; "+
		"use a .venv that has it, and leave --project out", name)
}

func constant(holds bool) string {
	if holds {
		return always
	}
	return never
}
