package config

import (
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// identity is the same for all names of one file, such as short names and letter case give it.
func identity(path string) string {
	if resolved, err := hostpath.Resolve(path); err == nil {
		path = resolved
	}
	return strings.ToLower(path)
}
