//go:build unix

package git

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A world is a folder with a home in it. Scripts know it as $W.
type world struct {
	testing.TB
	dir   string
	opts  Options
	guard Guard
}

const prelude = `set -eu
repo() { git init -q -b main "$1"; echo one >"$1/file"; git -C "$1" add .; git -C "$1" commit -qm first; }
submodule() {
	git -C "$1" -c protocol.file.allow=always submodule -q add "$W/$2" "$3"
	git -C "$1" commit -qm submodule
}
`

// newWorld runs setup, and takes the folder "ws" for the workspace.
func newWorld(t testing.TB, setup string) *world {
	t.Helper()
	testenv.Tool(t, "git")
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	w := &world{TB: t, dir: testenv.SharedDir(t)}
	t.Setenv("GIT_CONFIG_SYSTEM", w.path("system"))
	w.opts = Options{Workspace: w.path("ws"), Home: w.path("home")}
	w.host(`mkdir home; printf '[user]\nname = Test User\nemail = user@example.test\n' >home/.gitconfig
` + setup)
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) host(script string) string {
	w.Helper()
	cmd := exec.Command("sh", "-c", prelude+script)
	cmd.Dir = w.dir
	cmd.Env = append(os.Environ(), "HOME="+w.path("home"), "W="+w.dir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}

func (w *world) inspect() Layout {
	w.Helper()
	l := w.guard.Inspect(w.opts)
	all := slices.Concat(l.Pinned, l.Protected, l.Absent)
	if len(slices.Compact(slices.Sorted(slices.Values(all)))) != len(all) ||
		!slices.IsSorted(l.Pinned) || !slices.IsSorted(l.Protected) || !slices.IsSorted(l.Absent) {
		w.Fatalf("the lists overlap or are out of order: %+v", l)
	}
	if len(l.Pinned)+len(l.Protected) > maxMounts {
		w.Fatalf("%d and %d mounts", len(l.Pinned), len(l.Protected))
	}
	for _, note := range l.Notes {
		if note != inert.LineOf(note, 1000) {
			w.Fatalf("%q is not inert", note)
		}
	}
	for _, mount := range w.mounts(l) {
		if !utf8.ValidString(mount.Path) {
			w.Fatalf("an engine cannot be asked for %q", mount.Path)
		}
		resolved, err := filepath.EvalSymlinks(mount.Path)
		if resolved != mount.Path || !hostpath.Within(w.dir, resolved) {
			w.Fatalf("%q cannot be mounted: it leads to %q, %v", mount.Path, resolved, err)
		}
	}
	return l
}

func (w *world) mounts(l Layout) []backend.Mount {
	mounts := slices.Clone(l.Outside)
	for _, path := range slices.Concat([]string{w.opts.Workspace}, w.opts.Writable, l.Pinned) {
		mounts = append(mounts, backend.Mount{Path: path, Access: backend.ReadWrite})
	}
	for _, path := range l.Protected {
		mounts = append(mounts, backend.Mount{Path: path, Access: backend.ReadOnly})
	}
	slices.SortStableFunc(mounts, func(a, b backend.Mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts
}

// A sandbox returns the start of a command line that applies mounts and env.
type sandbox func(w *world, mounts []backend.Mount, env []string) []string

// bubblewrap runs the host's git.
func bubblewrap(w *world, mounts []backend.Mount, env []string) []string {
	argv := []string{testenv.Tool(w, "bwrap"), "--unshare-all", "--cap-drop", "ALL",
		"--die-with-parent", "--dev", "/dev", "--tmpfs", "/tmp"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		argv = append(argv, "--ro-bind-try", dir, dir)
	}
	if out, err := exec.Command(argv[0], append(argv[1:], "/bin/true")...).CombinedOutput(); err != nil {
		testenv.Absent(w, "bubblewrap does not work here: %s", out)
	}
	for _, m := range mounts {
		flag := map[backend.Access]string{backend.ReadOnly: "--ro-bind", backend.ReadWrite: "--bind"}[m.Access]
		argv = append(argv, flag, m.Path, m.Path)
	}
	return append(append(argv, "--chdir", w.opts.Workspace, "/usr/bin/env", "-i", "PATH="+interior.Path), env...)
}

// container runs the git of the default image.
func container(w *world, mounts []backend.Mount, env []string) []string {
	testenv.Root(w)
	argv := []string{testenv.Tool(w, "docker"), "-H", testenv.Need(w, "DOCKER"),
		"run", "--rm", "--pull=never", "--network=none", "--cap-drop=ALL"}
	for _, m := range mounts {
		argv = append(argv, "-v", m.Path+":"+m.Path+map[backend.Access]string{backend.ReadOnly: ":ro"}[m.Access])
	}
	return append(append(argv, "-w", w.opts.Workspace, "--entrypoint=env", testenv.Need(w, "IMAGE")), env...)
}

func (w *world) run(in sandbox, l Layout, script string) (string, error) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	argv := append(in(w, w.mounts(l), append([]string{"HOME=/tmp", "W=" + w.dir}, l.Env...)), "sh", "-euc", script)
	out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	return string(out), err
}

// call does what a call does, and expects nothing to be blocked.
func (w *world) call(in sandbox, script string) string {
	w.Helper()
	l := w.inspect().Prepare()
	watch := w.guard.Watch(l)
	defer watch.End()
	out, err := w.run(in, l, script)
	if swept := watch.Sweep(); err != nil || swept != nil {
		w.Fatalf("%v, swept %q: %s", err, swept, out)
	}
	return out
}

// sweep does what follows a run with the layout l, and returns the paths that were put right.
func (w *world) sweep(l Layout) []string {
	watch := w.guard.Watch(l)
	defer watch.End()
	return w.names(watch.Sweep())
}

func (w *world) names(changes []SetAside) (names []string) {
	for _, change := range changes {
		names = append(names, strings.TrimPrefix(change.Path, w.path("ws/")+"/"))
	}
	return names
}

func (w *world) files() (paths []string) {
	_ = filepath.WalkDir(w.dir, func(path string, _ fs.DirEntry, _ error) error {
		paths = append(paths, path)
		return nil
	})
	return paths
}
