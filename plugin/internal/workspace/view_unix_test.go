//go:build unix

package workspace

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// makeTree makes files, folders (with a final slash) and links (name->target) under a new folder.
func makeTree(t testing.TB, entries ...string) string {
	t.Helper()
	top, _ := filepath.EvalSymlinks(t.TempDir())
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, "->")
		err := os.MkdirAll(filepath.Dir(top+"/"+name), 0o755)
		if isLink {
			err = os.Symlink(strings.ReplaceAll(target, "$", top), top+"/"+name)
		} else if !strings.HasSuffix(name, "/") {
			err = os.WriteFile(top+"/"+name, nil, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func viewOf(t testing.TB, top string, p policy.Policy) View {
	t.Helper()
	p.Workspace = top + "/ws"
	w, err := New(Config{Policy: p, StateDir: top + "/state"})
	if err != nil {
		t.Fatal(err)
	}
	view, err := w.View(Site{Mode: policy.WorkspaceWrite})
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func TestHidePatterns(t *testing.T) {
	top := makeTree(t, "ws/.env", "ws/.env.local", "ws/env", "ws/a/.env", "ws/a/b/.env", "ws/[id]/k1", "ws/i/k1",
		"ws/[id]/k12", "ws/out->$/outside", "outside/.env")
	view := viewOf(t, top, policy.Policy{Hide: []string{".env*", "*/.env", "[id]/k?"}})
	var hidden []string
	for _, mount := range view.Mounts() {
		if mount.Access == backend.Hidden {
			hidden = append(hidden, strings.TrimPrefix(mount.Path, top+"/ws/"))
		}
	}
	if want := []string{".env", ".env.local", "[id]/k1", "a/.env"}; !slices.Equal(hidden, want) {
		t.Errorf("hidden are %q, want %q", hidden, want)
	}
}

func TestALinkInPlaceOfAHiddenFileStopsNoCall(t *testing.T) {
	for target, wantReadOnly := range map[string]bool{"secret": true, "absent": false, "$/outside": false,
		"..": false} {
		top := makeTree(t, "ws/sub/secret", "outside", "ws/sub/.env->"+target)
		view := viewOf(t, top, policy.Policy{Hide: []string{"sub/.env"}})
		readOnly := !view.CheckWrite(top + "/ws/sub/other").Allowed
		hidden := !view.CheckRead(top + "/ws/sub/secret").Allowed
		if readOnly != wantReadOnly || hidden != wantReadOnly || (len(view.Notes) > 0) != wantReadOnly {
			t.Errorf("to %s: read-only %v, hidden %v, notes %q", target, readOnly, hidden, view.Notes)
		}
	}
}

func TestAGrantedLinkKeepsItsName(t *testing.T) {
	top := makeTree(t, "ws/", "data/a.txt", "link->data")
	view := viewOf(t, top, policy.Policy{Read: []string{top + "/link"}})
	if want := []backend.Link{{Path: top + "/link", Target: top + "/data"}}; !slices.Equal(view.Links(), want) {
		t.Errorf("the links are %v", view.Links())
	}
	if real, err := view.Resolve(top + "/link/a.txt"); real != top+"/data/a.txt" {
		t.Errorf("got %q, %v", real, err)
	}
}

// Whatever links a program makes, the answers about its workspace do not depend on what exists outside. And the mounts
// give each path the access that the View's checks do.
func TestViewProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 150 {
		entries := []string{"ws/d/file", "ws/d/hidden/file", "ws/ro/file", "outside/"}
		for _, name := range []string{"a", "b", "d/c"} {
			target := pick("", "../", "../../", "$/", "$/ws/") + pick("a", "b", "d", "d/hidden", "outside", "outside/x")
			entries = append(entries, "ws/"+name+"->"+target+pick("", "/file", "/../ws/d", "/../../ws/d/file"))
		}
		top := makeTree(t, entries...)
		view := viewOf(t, top, policy.Policy{Hide: []string{"d/hidden"}, Read: []string{top + "/ws/ro"}})
		path := pick("a", "b", "d/c") + pick("", "/file", "/x", "/x/file")
		answers := func() string {
			file, openErr := view.Open(path)
			_ = file.Close()
			real, createErr := view.CheckCreate(path)
			_, workdirErr := view.In(path)
			return fmt.Sprint(openErr, real, createErr, workdirErr)
		}
		before := answers()
		for _, name := range []string{"outside/x/file", "outside/file", "a/file", "ws/d/hidden/x/file"} {
			_ = os.MkdirAll(filepath.Dir(top+"/"+name), 0o755)
			_ = os.WriteFile(top+"/"+name, nil, 0o644)
		}
		if after := answers(); after != before {
			t.Fatalf("%s among %q:\nbefore: %s\nafter:  %s", path, entries, before, after)
		}

		probe := top + pick("/ws", "/ws/d/file", "/ws/d/hidden/file", "/ws/ro/file", "/outside", "/state")
		mounted := backend.Hidden
		for _, mount := range view.Mounts() {
			if hostpath.Within(mount.Path, probe) {
				mounted = mount.Access
			}
		}
		if mounted != view.access(probe) {
			t.Fatalf("%s is mounted %v under %v", probe, mounted, view.Mounts())
		}
	}
}
