package git_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// A world is a folder with a home in it. Scripts know it as $W.
type world struct {
	testing.TB
	dir    string
	policy policy.Policy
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
	t.Setenv("HOME", w.path("home"))
	w.policy = policy.Policy{Workspace: w.path("ws"), Env: []string{"W=" + w.dir}}
	w.host(`mkdir home; printf '[user]\nname = Test User\nemail = user@example.test\n' >home/.gitconfig
` + setup)
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) host(script string) string {
	w.Helper()
	cmd := exec.Command("sh", "-c", prelude+script)
	cmd.Dir = w.dir
	cmd.Env = append(os.Environ(), "W="+w.dir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// An outcome is what came of a script.
type outcome struct {
	ExitCode int
	RunID    string
	Stdout   struct{ Text string }
	Denials  []struct{ Target, Reason string }
	text     string
}

var sharedBackend = sync.OnceValue(func() backend.Backend {
	b := native.New(native.Options{})
	if info, err := b.Check(context.Background(), ""); err != nil || !info.Guarantees.Mounts {
		return nil
	}
	return b
})

// call makes one call in a session of its own, on the native backend.
func (w *world) call(tool string, arguments map[string]any) (outcome, error) {
	w.Helper()
	b := sharedBackend()
	if b == nil {
		testenv.Absent(w, "native sandboxes have no mounts of their own here")
	}
	session, err := plugin.New(plugin.Config{Backend: b, StateDir: w.path("state"), Policy: w.policy})
	w.must(err)
	defer session.Close()
	encoded, _ := json.Marshal(arguments)
	answer, err := session.Call(w.Context(), plugin.Call{Tool: tool, Arguments: encoded})
	if err != nil {
		return outcome{}, err
	}
	got := outcome{text: answer.Text}
	return got, json.Unmarshal(answer.JSON, &got)
}

func (w *world) run(script string) outcome {
	w.Helper()
	got, err := w.call("exec", map[string]any{"argv": []string{"sh", "-euc", script}})
	w.must(err)
	return got
}

func (w *world) undo(run outcome) error {
	_, err := w.call("undo", map[string]any{"run_id": run.RunID})
	return err
}

// works runs a script that must succeed with nothing refused, and returns its output.
func (w *world) works(script string) string {
	w.Helper()
	got := w.run(script)
	if got.ExitCode != 0 || len(got.Denials) > 0 {
		w.Fatalf("%s\n%s", script, got.text)
	}
	return got.Stdout.Text
}

// refused runs a script of which something must be refused, with these words in the reason.
func (w *world) refused(script, words string) outcome {
	w.Helper()
	got := w.run(script)
	if len(got.Denials) == 0 || !strings.Contains(got.Denials[0].Reason, words) {
		w.Fatalf("want a denial with %q:\n%s\n%s", words, script, got.text)
	}
	return got
}

func (w *world) hostSees(script, want string) {
	w.Helper()
	if got := w.host("cd ws; " + script); got != want {
		w.Fatalf("%s: the host sees %q, want %q", script, got, want)
	}
}

func (w *world) view() workspace.View {
	w.Helper()
	space, err := workspace.New(workspace.Config{Policy: w.policy, StateDir: w.path("state")})
	w.must(err)
	view, err := space.View(workspace.Site{Mode: policy.WorkspaceWrite})
	w.must(err)
	return view
}

// protections are the ways to run a script in the workspace. Each returns its output.
var protections = map[string]func(w *world, script string) string{
	"guest": func(w *world, script string) string { return w.run(script).text },
	"mounts and a sweep": func(w *world, script string) string {
		view, err := w.view().Prepared(true)
		w.must(err)
		defer view.Guard(policy.Network{}).Sweep().Finish()
		return w.bubblewrap(view.Mounts(), view.GitEnv(), script)
	},
	"none": func(w *world, script string) string {
		view, err := w.view().Prepared(false)
		w.must(err)
		return w.bubblewrap(view.Mounts(), view.GitEnv(), script)
	},
}

// bubblewrap runs a script with these mounts, and with no guest.
func (w *world) bubblewrap(mounts []backend.Mount, env []string, script string) string {
	argv := []string{"--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--dev", "/dev", "--tmpfs", "/tmp"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		argv = append(argv, "--ro-bind-try", dir, dir)
	}
	bwrap := testenv.Tool(w, "bwrap")
	if out, err := exec.Command(bwrap, append(argv, "/bin/true")...).CombinedOutput(); err != nil {
		testenv.Absent(w, "bubblewrap does not work here: %s", out)
	}
	for _, m := range mounts {
		argv = append(argv, map[backend.Access][]string{
			backend.ReadOnly:  {"--ro-bind", m.Source(), m.Path},
			backend.ReadWrite: {"--bind", m.Path, m.Path},
			backend.Hidden:    {"--tmpfs", m.Path},
		}[m.Access]...)
	}
	argv = append(argv, "--chdir", w.policy.Workspace, "env", "-i", "PATH=/usr/bin:/bin", "HOME=/tmp", "W="+w.dir)
	argv = append(append(argv, env...), "sh", "-euc", script)
	out, _ := exec.CommandContext(w.Context(), bwrap, argv...).CombinedOutput()
	return string(out)
}
