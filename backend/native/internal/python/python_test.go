//go:build unix

package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// shim makes root/shims/python3, and returns a function that counts its runs.
func shim(t *testing.T, root, body string) func() int {
	if err := os.MkdirAll(root+"/shims", 0o755); err != nil {
		t.Fatal(err)
	}
	script := "#!/bin/sh\necho >>" + root + "/runs\n" + body + "\n"
	if err := os.WriteFile(root+"/shims/python3", []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	return func() int { runs, _ := os.ReadFile(root + "/runs"); return len(runs) }
}

func TestShimRunsOncePerChoice(t *testing.T) {
	real, err := new(Finder).Find(t.Context(), Workspace{})
	if err != nil {
		t.Fatal(err)
	}
	root := testenv.SharedDir(t)
	runs := shim(t, root, `exec `+real.Path+` "$@"`)
	t.Setenv("PATH", root+"/shims")
	for i, change := range []func(){
		func() {},
		func() { t.Setenv("PYENV_VERSION", "other") },
		func() { _ = os.WriteFile(root+"/version", []byte("3.11"), 0o644) },
		func() { _ = os.WriteFile(root+"/version", []byte("3.12"), 0o644) },
	} {
		change()
		for range 2 {
			got, err := (&Finder{StateDir: root + "/state"}).Find(t.Context(), Workspace{})
			if err != nil || got.ID != real.ID || runs() != i+1 {
				t.Fatalf("after change %d: %v, %v, %d runs", i, got, err, runs())
			}
		}
	}
}

func TestWorkspaceHasNoSay(t *testing.T) {
	dir, outside := testenv.SharedDir(t), testenv.SharedDir(t)
	runs := shim(t, dir, `echo '{"Path": "/old", "Version": [3, 8, 1]}'`)
	if err := os.Symlink(dir+"/shims/python3", outside+"/python3"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", strings.Join([]string{"shims", dir + "/shims", outside}, string(filepath.ListSeparator)))
	fails := func(name string, ws Workspace, want string, wantRuns int) {
		t.Helper()
		_, err := (&Finder{Name: name}).Find(t.Context(), ws)
		if err == nil || !strings.Contains(err.Error(), want) || runs() != wantRuns {
			t.Errorf("got %v after %d runs, want %q after %d", err, runs(), want, wantRuns)
		}
	}
	ws := NewWorkspace(backend.Spec{Workspace: dir, Mounts: []backend.Mount{{Path: "/etc"}, {Path: dir}}})
	fails("", ws, "no python3 on PATH", 0)
	fails(dir+"/shims/python3", ws, "inside "+dir, 0)
	fails(outside+"/python3", ws, "inside "+dir, 0)
	fails("", NewWorkspace(backend.Spec{}), "3.8.1, which is too old", 1)
	t.Chdir(dir)
	fails("", NewWorkspace(backend.Spec{}), "no python3 on PATH", 1)
}
