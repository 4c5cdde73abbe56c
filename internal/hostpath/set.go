package hostpath

import (
	"path/filepath"
	"strings"
)

// A Set finds which of many clean paths hold another, in time that does not grow with their number. Where filesystems
// usually ignore letter case, so does a Set.
type Set map[string]string

// NewSet returns a Set of paths.
func NewSet(paths []string) Set {
	set := make(Set, len(paths))
	for _, path := range paths {
		set.Add(path)
	}
	return set
}

// Add adds a path.
func (s Set) Add(path string) { s[fold(path)] = path }

// Holders lists the members that are path or lie above it, deepest first.
func (s Set) Holders(path string) (holders []string) {
	for at := fold(filepath.Clean(path)); len(s) > 0; at = filepath.Dir(at) {
		if member, ok := s[at]; ok {
			holders = append(holders, member)
		}
		if at == filepath.Dir(at) {
			break
		}
	}
	return holders
}

func fold(path string) string {
	if ignoresCase {
		return strings.ToLower(path)
	}
	return path
}
