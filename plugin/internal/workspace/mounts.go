package workspace

import (
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// Prepared returns the View for a sandbox that is about to start. It makes the hooks folder of a repository that lacks
// one, since only what exists can be mounted read-only.
func (v View) Prepared() View {
	if v.Mode != policy.WorkspaceWrite {
		return v
	}
	return v.protecting(v.git.Prepare())
}

// Mounts returns the fewest mounts that enforce the View, each folder before what is in it.
func (v View) Mounts() []backend.Mount {
	if !v.Confined() {
		return nil
	}
	var mounts []backend.Mount
	mounted, accessAt := hostpath.Set{}, map[string]backend.Access{}
	for _, path := range v.boundaries() {
		access, around := v.access(path), backend.Hidden
		if outer := mounted.Holders(path); len(outer) > 0 {
			around = accessAt[outer[0]]
		}
		// A writable boundary is mounted even in a writable mount, so that it cannot be renamed.
		if access != around || access == backend.ReadWrite {
			mounts = append(mounts, backend.Mount{Path: path, Access: access})
			mounted.Add(path)
			accessAt[path] = access
		}
	}
	return mounts
}

// boundaries lists, in order, the existing paths at which access may change, and the writable folders above them. If
// such a folder could be renamed, the next call would guard the old name while the file lay open under the new one.
func (v View) boundaries() []string {
	files := v.files
	paths := slices.Concat(files.Write, files.Read, files.Hidden, files.Private, v.git.Protected, v.git.Pinned)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !hostpath.Exists(path) })
	seen := map[string]bool{}
	for _, path := range paths {
		dir := filepath.Dir(path)
		for ; !seen[dir] && dir != filepath.Dir(dir) && v.CheckWrite(dir).Allowed; dir = filepath.Dir(dir) {
			seen[dir] = true
			paths = append(paths, dir)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (v View) access(path string) backend.Access {
	switch {
	case v.CheckWrite(path).Allowed:
		return backend.ReadWrite
	case v.CheckRead(path).Allowed:
		return backend.ReadOnly
	}
	return backend.Hidden
}

// Links returns the operator's names for granted paths, where the sandbox would otherwise lack them.
func (v View) Links() (links []backend.Link) {
	for _, alias := range slices.Concat(v.workspace.aliases, v.aliases) {
		taken := slices.ContainsFunc(links, func(other backend.Link) bool {
			return hostpath.Within(other.Path, alias.Path) || hostpath.Within(alias.Path, other.Path)
		})
		if v.Confined() && !taken && !v.Granted(alias.Path) && v.CheckRead(alias.Target).Allowed {
			links = append(links, alias)
		}
	}
	return links
}

// Unaliased returns the real path for one that a program reached through Links.
func (v View) Unaliased(path string) string {
	for _, link := range v.Links() {
		if hostpath.Within(link.Path, path) {
			return filepath.Join(link.Target, path[len(link.Path):])
		}
	}
	return path
}

// Overrides reports whether the operator's choices need one of mounts to override another.
func (v View) Overrides(mounts []backend.Mount) bool {
	writable := policy.Files{Write: v.files.Write}
	return slices.ContainsFunc(mounts, func(mount backend.Mount) bool {
		readOnlyInside := v.Mode == policy.WorkspaceWrite && mount.Access == backend.ReadOnly &&
			slices.Contains(v.files.Read, mount.Path) && writable.CheckRead(filepath.Dir(mount.Path)).Allowed
		return mount.Access == backend.Hidden || readOnlyInside
	})
}
