// Package environ handles lists of environment variables.
package environ

import (
	"slices"
	"strings"
)

// Merge joins lists of NAME=value. A name keeps its first place and takes its
// last value. Entries of any other form are dropped.
func Merge(lists ...[]string) (env []string) {
	index := map[string]int{}
	for _, entry := range slices.Concat(lists...) {
		name, _, ok := strings.Cut(entry, "=")
		if i, seen := index[name]; seen && ok {
			env[i] = entry
		} else if ok && name != "" {
			index[name] = len(env)
			env = append(env, entry)
		}
	}
	return env
}
