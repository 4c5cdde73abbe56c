package python

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// SystemDirs hold the system's programs. A mount of "/" leaves them read-only.
func SystemDirs() []string {
	const brew = "/home/linuxbrew/.linuxbrew/"
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
		"/nix/store", "/gnu/store", brew + "Cellar", brew + "opt", brew + "lib",
	}
}

func isSystem(path string) bool {
	return slices.ContainsFunc(SystemDirs(), func(dir string) bool { return hostpath.Within(dir, path) })
}

// A Workspace is the set of places whose files a sandboxed program may have written.
type Workspace struct {
	mounts []backend.Mount
	// No interpreter may come from sure. PATH entries in likely are passed over too.
	sure, likely []string
	home         string
}

// NewWorkspace takes the writable mounts, and the Spec's workspace unless that
// holds the whole home folder. The current folder is likely to be a workspace too.
func NewWorkspace(spec backend.Spec) Workspace {
	ws := Workspace{mounts: spec.Mounts}
	if home, err := os.UserHomeDir(); err == nil {
		ws.home, _ = filepath.EvalSymlinks(home)
	}
	if spec.Workspace != "" && !ws.wide(spec.Workspace) {
		ws.sure = []string{spec.Workspace}
	}
	for _, m := range spec.Mounts {
		// A workspace with many repositories has thousands of writable mounts inside the first.
		if m.Access == backend.ReadWrite && !ws.Holds(m.Path) {
			ws.sure = append(ws.sure, m.Path)
		}
	}
	cwd, _ := os.Getwd()
	if cwd, err := filepath.EvalSymlinks(cwd); err == nil && !ws.wide(cwd) {
		ws.likely = []string{cwd}
	}
	return ws
}

// Strict refuses an interpreter from the current folder even if it was named.
func (ws Workspace) Strict() Workspace {
	ws.sure = append(slices.Clone(ws.sure), slices.DeleteFunc(slices.Clone(ws.likely), isSystem)...)
	return ws
}

// Lenient accepts any interpreter that was named.
func (ws Workspace) Lenient() Workspace {
	ws.sure, ws.likely = nil, slices.Concat(ws.sure, ws.likely)
	return ws
}

// wide reports whether dir holds the whole home folder, and so is more than a project.
func (ws Workspace) wide(dir string) bool {
	return dir == filepath.Dir(dir) || hostpath.Within(dir, ws.home)
}

// holder returns the first of dirs that path, or a link on the way to it, is in.
func holder(dirs []string, path string) string {
	if len(dirs) == 0 {
		return ""
	}
	links, real, _ := hostpath.Trace(path)
	hops := []string{real}
	for _, link := range links {
		hops = append(hops, link.Path)
	}
	for _, dir := range dirs {
		if slices.ContainsFunc(hops, func(hop string) bool { return holds(dir, hop) }) {
			return dir
		}
	}
	return ""
}

func holds(dir, path string) bool {
	return hostpath.Within(dir, path) && (dir != "/" || !isSystem(path))
}

// Holds reports whether a path with no links above it is in the workspace.
func (ws Workspace) Holds(path string) bool {
	return slices.ContainsFunc(ws.sure, func(dir string) bool { return holds(dir, path) })
}

func (ws Workspace) refuse(path string) error {
	if dir := holder(ws.sure, path); dir != "" {
		return fmt.Errorf("cannot use the Python at %s: it is inside %s, where sandboxed programs can change it, "+
			"and it would be run on the host; name an interpreter outside that folder with --python "+
			"(a workspace's .venv is used without being named)", path, dir)
	}
	return nil
}

// skips reports whether to pass over a PATH entry, or a program found in one.
func (ws Workspace) skips(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	if project, _, ok := strings.Cut(filepath.ToSlash(path), "/.venv/"); ok && !ws.wide(filepath.Clean(project+"/")) {
		return true
	}
	if isSystem(path) {
		return holder(ws.sure, path) != ""
	}
	return holder(slices.Concat(ws.sure, ws.likely), path) != ""
}

// Exposes reports whether the sandbox can write in dir.
func (ws Workspace) Exposes(dir string) bool {
	_, real, _ := hostpath.Trace(dir)
	writable := false
	for _, m := range ws.mounts {
		if hostpath.Within(m.Path, real) {
			writable = m.Access == backend.ReadWrite
		}
	}
	return writable
}
