// Package links works out what a backend must do for a Spec's Links.
package links

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A Link may not lie in or above a system folder, nor cover a scratch folder.
var (
	system  = []string{"/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"}
	scratch = []string{"/tmp", interior.Home}
)

// Needed returns the Links that a backend has to make.
func Needed(spec backend.Spec) []backend.Link {
	return slices.DeleteFunc(slices.Clone(spec.Links), func(link backend.Link) bool {
		covers := func(path string) bool { return hostpath.Within(link.Path, path) }
		meets := func(path string) bool { return covers(path) || hostpath.Within(path, link.Path) }
		return slices.ContainsFunc(system, meets) || slices.ContainsFunc(scratch, covers) ||
			slices.ContainsFunc(spec.Mounts, func(m backend.Mount) bool { return meets(m.Path) })
	})
}

// A Mount shows the host's Source at Path.
type Mount struct {
	backend.Mount
	Source string
}

// Mounts returns the Spec's Home and its mounts, followed by those that stand in for its
// Links where no symbolic link can be made. A folder comes before everything in it.
func Mounts(spec backend.Spec) []Mount {
	var all []Mount
	if spec.Home != "" {
		all = append(all, Mount{backend.Mount{Path: interior.Home, Access: backend.ReadWrite}, spec.Home})
	}
	for _, m := range spec.Mounts {
		all = append(all, Mount{m, m.Source()})
	}
	for _, link := range Needed(spec) {
		around := backend.Hidden // what no mount holds is not shown
		var below []Mount
		for _, m := range spec.Mounts {
			if hostpath.Within(m.Path, link.Target) {
				around = m.Access
			} else if hostpath.Within(link.Target, m.Path) {
				path := filepath.Join(link.Path, strings.TrimPrefix(m.Path, link.Target))
				below = append(below, Mount{backend.Mount{Path: path, Access: m.Access}, m.Source()})
			}
		}
		if around != backend.Hidden {
			all = append(all, Mount{backend.Mount{Path: link.Path, Access: around}, link.Target})
		}
		all = append(all, below...)
	}
	return all
}
