package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxReadOnly bounds the protected paths that are mounted, since each mount adds to the start of every call.
const maxReadOnly = 64

// Prepared returns the View for a sandbox that is about to start, and writes what that will mount from the state
// folder. byMounts says that the guest alone cannot keep a program from protected paths, so that mounts have to.
func (v View) Prepared(byMounts bool) (View, error) {
	if v.Root == "" {
		return v, nil
	}
	err := v.writeGitFiles()
	for _, s := range v.secrets {
		err = cmp.Or(err, v.writeStandIn(s))
	}
	if err != nil {
		return v, fmt.Errorf("cannot write to the state folder: %w; free some space, or name another with "+
			"--state-dir", err)
	}
	v.files.Read = append(slices.Clip(v.files.Read), v.gitFiles)
	if byMounts && v.Writable() {
		v.readOnly = hostpath.Set{}
		for _, path := range slices.Concat(v.protectSettings().Paths(), v.git.Paths()) {
			if len(v.readOnly) < maxReadOnly && isMountable(path) {
				v.readOnly.Add(path)
			}
		}
	}
	return v, nil
}

// MountsWereNeeded reports whether the last sandbox needed mounts for protected paths, as the next is then likely to.
// The state folder remembers, since each command at a console is a process of its own.
func (v View) MountsWereNeeded() bool { return v.Writable() && hostpath.Exists(v.mountsMarker()) }

// RememberMountsNeeded sets what MountsWereNeeded reports. If it fails, the next sandbox is only slower to start.
func (v View) RememberMountsNeeded(needed bool) {
	if needed {
		_ = writeWhole(v.mountsMarker(), nil, 0o600)
	} else {
		_ = os.Remove(v.mountsMarker())
	}
}

func (v View) mountsMarker() string { return filepath.Join(v.recordDir(), "needs-mounts") }

// NoteNoMounts says that sandboxes have no mounts, and reports whether the View must be prepared again for that. A
// program that runs as another user then cannot pass through the folders above the state folder.
func (v View) NoteNoMounts() bool {
	if v.Owner.UID == os.Getuid() || v.gitFiles == "" {
		return false
	}
	v.workspace.stateUnreachable.Store(true)
	return hostpath.Within(filepath.Join(v.workspace.StateDir, "git"), v.gitFiles)
}

// isMountable reports whether every engine can mount path. They take it as JSON, and put a prefix before it.
func isMountable(path string) bool {
	links, _, info := hostpath.Trace(path)
	return links == nil && info != nil && (info.IsDir() || info.Mode().IsRegular()) &&
		utf8.ValidString(path) && len(path) < 2048
}

// writeGitFiles makes the folder with the user's settings for git. It is named by its content, and never changes.
func (v *View) writeGitFiles() error {
	// Git cannot read a hidden file, and must not commit a stand-in.
	var ignored []string
	for _, path := range slices.Concat(v.files.Hidden, v.secretPaths()) {
		if name, inside := v.inWorkspace(path); inside {
			ignored = append(ignored, name)
		}
	}
	user := v.git.User.Ignoring(ignored)
	base := filepath.Join(v.workspace.StateDir, "git")
	if v.workspace.stateUnreachable.Load() {
		base, _ = hostpath.Resolve(filepath.Join(os.TempDir(), "glovebox-git"))
		if _ = os.Mkdir(base, 0o755); filepath.Base(base) != "glovebox-git" || !fileowner.Ours(base) {
			return errors.New("glovebox-git in the temporary folder belongs to someone else")
		}
	}
	v.gitFiles = filepath.Join(base, digest(fmt.Sprint(user.Files(""))))
	for name, text := range user.Files(hostpath.InGuest(v.gitFiles)) {
		if path := filepath.Join(v.gitFiles, name); !hostpath.Exists(path) {
			if err := writeWhole(path, []byte(text), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// inWorkspace returns a path as git would name it, if it lies below the workspace.
func (v View) inWorkspace(path string) (string, bool) {
	name, inside := strings.CutPrefix(path, v.Root+string(filepath.Separator))
	return filepath.ToSlash(name), inside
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
		mount := backend.Mount{Path: path, Access: access}
		if s, isSecret := v.secretAt(path); isSecret {
			mount.StandIn = v.standIn(s)
		}
		// A writable folder is mounted even in a writable mount, so that it cannot be renamed.
		if access != around || access == backend.ReadWrite && isFolderOrSocket(path) || mount.StandIn != "" {
			mounts = append(mounts, mount)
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
	paths := slices.Concat(files.Write, files.Read, files.Hidden, files.Private)
	if v.readOnly != nil {
		paths = slices.AppendSeq(append(paths, v.secretPaths()...), maps.Values(v.readOnly))
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !hostpath.Exists(path) })
	seen := map[string]bool{}
	for _, path := range paths {
		dir := filepath.Dir(path)
		for ; !seen[dir] && dir != filepath.Dir(dir) && v.CheckWrite(dir).Allowed; dir = filepath.Dir(dir) {
			seen[dir] = true
			paths = append(paths, dir)
		}
	}
	// A Guard keeps the folders above these in place, and does not make a rename out of one fail as a mount would.
	paths = append(paths, v.secretPaths()...)
	slices.Sort(paths)
	return slices.Compact(paths)
}

// isFolderOrSocket tells what is mounted even in a writable mount. A backend lets programs reach a socket only so.
func isFolderOrSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&(os.ModeDir|os.ModeSocket) != 0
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
		readOnlyInside := v.Writable() && mount.Access == backend.ReadOnly &&
			slices.Contains(v.files.Read, mount.Path) && writable.CheckRead(filepath.Dir(mount.Path)).Allowed
		return mount.Access == backend.Hidden || readOnlyInside
	})
}
