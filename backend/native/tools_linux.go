package native

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/internal/toolchain"
)

// shippedEtc is where a sandbox has the copy that package conffiles keeps.
const shippedEtc = "/glovebox/etc"

// addTools makes the user's toolchains part of the system, and gives the sandbox their variables.
func (h *host) addTools(options Options, spec backend.Spec, ws python.Workspace) {
	path := []string{filepath.Dir(h.python.Path)}
	if options.UserTools {
		visible := hostpath.NewSet(python.SystemDirs())
		for _, m := range spec.Mounts {
			if m.Access != backend.Hidden {
				visible.Add(m.Path)
			}
		}
		for _, link := range spec.Links {
			visible.Add(link.Path)
		}
		private := append(slices.Clip(options.Private), options.StateDir)
		if ws.Holds(spec.Workspace) {
			private = append(private, spec.Workspace) // A sandbox that does not mount it must not see it.
		}
		tools := toolchain.Find(toolchain.Search{
			Getenv: os.Getenv, Distrusted: ws.Holds, Private: private,
			Visible: func(path string) bool { return len(visible.Holders(path)) > 0 },
		})
		for _, f := range tools.Files {
			h.system = append(h.system, file{path: f.Path, dir: f.IsDir})
		}
		for _, link := range tools.Links {
			h.system = append(h.system, file{path: link.Path, target: link.Target})
		}
		path, h.env = withInterpreter(tools.Path, path[0], options.Python != ""), tools.Env
		h.texts = tools.Texts
	}
	for _, folder := range filepath.SplitList(interior.Path) {
		if !slices.Contains(path, folder) {
			path = append(path, folder)
		}
	}
	h.env = append([]string{"PATH=" + strings.Join(path, ":")}, h.env...)
}

// withInterpreter puts the interpreter's folder on the user's PATH, beside the first that has a python3, so that other
// tools keep their order. It goes before that one only if the operator chose the interpreter.
func withInterpreter(path []string, folder string, chosen bool) []string {
	at := slices.IndexFunc(path, func(dir string) bool { return hostpath.Exists(filepath.Join(dir, "python3")) })
	switch {
	case at < 0:
		return append(path, folder)
	case path[at] == folder:
		return path
	case chosen || slices.Contains(filepath.SplitList(interior.Path), path[at]):
		return slices.Insert(path, at, folder)
	}
	return slices.Insert(path, at+1, folder)
}

// addEtc adds the files that packages shipped, and those that tools need besides.
func (t tree) addEtc(h host) {
	for path, text := range h.texts {
		t.create(path, text, 0o644)
	}
	if h.shippedEtc == "" {
		return
	}
	if hostpath.Exists(h.shippedEtc + "/chromium.d") {
		// Chromium's own sandbox is made of namespaces, which ours refuses, and it does not start without one.
		t.create("/etc/chromium.d/glovebox", `export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"`+"\n", 0o644)
	}
	t.showFrom(h.shippedEtc, file{path: shippedEtc, dir: true}, bindReadOnly)
	t.linkShipped(h.shippedEtc, "")
}

// linkShipped links what is in a folder of the copy of /etc to its place, wherever the tree has nothing of its own.
func (t tree) linkShipped(source, folder string) {
	for _, f := range list(source + folder) {
		name := folder + "/" + filepath.Base(f.path)
		path, partly := "/etc"+name, false
		for other := range t {
			partly = partly || strings.HasPrefix(other, path+"/")
		}
		if _, taken := t[path]; partly && !taken {
			t.linkShipped(source, name)
		} else if !taken && !strings.HasPrefix(filepath.Base(name), ".") {
			t.show(file{path: path, target: shippedEtc + name}, 0)
		}
	}
}
