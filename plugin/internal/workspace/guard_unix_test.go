//go:build unix

package workspace

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/policy"
)

var made = protocol.Notices{{Asked: true}}

func unrecorded(protocol.Change) error { return nil }

func put(t testing.TB, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestTwoRunsCannotEachMakeHalfOfAGitFolder(t *testing.T) {
	top := makeTree(t, "ws/g/HEAD", "ws/g/config")
	put(t, top+"/ws/g/config", "[core]\nfsmonitor = x\n")
	view := viewOf(t, top, policy.Policy{})
	first, second := view.Guard(policy.Network{}), view.Guard(policy.Network{})
	if _, err := first.Decide(protocol.Change{Op: protocol.Mkdir, Path: top + "/ws/g/refs"}, unrecorded); err != nil {
		t.Fatal(err)
	}
	answer := make(chan error)
	go func() {
		_, err := second.Decide(protocol.Change{Op: protocol.Mkdir, Path: top + "/ws/g/objects"}, unrecorded)
		answer <- err
	}()
	time.Sleep(20 * time.Millisecond) // Without the lock, the second would have its answer by now.
	_ = os.Mkdir(top+"/ws/g/refs", 0o755)
	first.Notify(made)
	if err := <-answer; err == nil {
		t.Error("both halves were allowed")
	}
}

func TestACallerRemovesOnlyWhatAProgramCould(t *testing.T) {
	allowed := map[string]bool{"file": true, ".git/config": false, "hooks/pre-commit": false, ".mcp.json": false}
	for name, want := range allowed {
		top := makeTree(t, "ws/.git/HEAD", "ws/"+name)
		put(t, top+"/ws/.git/config", "[core]\nhooksPath = hooks\n")
		_, err := viewOf(t, top, policy.Policy{}).Remove(name, func(string) error { return nil })
		if _, gone := os.Lstat(top + "/ws/" + name); (err == nil) != want || (gone != nil) != want {
			t.Errorf("%s: %v; then %v", name, err, gone)
		}
	}
}

func TestAFileMadeUnaskedInARemotesPlaceIsSetAside(t *testing.T) {
	top := makeTree(t, "ws/.git/HEAD", "ws/d/remote", "ws/d/other")
	put(t, top+"/ws/.git/config", "[remote \"a\"]\nurl = d/remote\n")
	view := viewOf(t, top, policy.Policy{})
	view.Guard(policy.Network{}).Notify(protocol.Notices{
		{Change: protocol.Change{Op: protocol.Create, Path: top + "/ws/d/remote"}},
		{Change: protocol.Change{Op: protocol.Create, Path: top + "/ws/d/other"}},
	})
	if got := view.Names("d", 9); !slices.Equal(got, []string{"other", "remote.blocked-by-glovebox"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyFoldersWithNothingProtectedBelowAreFree(t *testing.T) {
	top := makeTree(t, "ws/.git/HEAD", "ws/.git/config", "ws/.claude/x->../shared/x")
	put(t, top+"/ws/.git/config", "[core]\nhooksPath = tools/hooks\n")
	guard := viewOf(t, top, policy.Policy{Hide: []string{"conf/key"}}).Guard(policy.Network{})
	for name, free := range map[string]bool{
		"src": true, ".git/objects": true, "tools": false, "shared": false, "conf": false, ".vscode": false,
		".git/hooks": false,
	} {
		verdict, err := guard.Decide(protocol.Change{Op: protocol.Mkdir, Path: top + "/ws/" + name}, unrecorded)
		if guard.Notify(made); err != nil || (verdict.Free != "") != free {
			t.Errorf("%s: %+v, %v", name, verdict, err)
		}
	}
}

func TestAWritableHomeKeepsItsStartUpFiles(t *testing.T) {
	top := makeTree(t, "ws/.bashrc")
	t.Setenv("HOME", top+"/ws")
	view := viewOf(t, top, policy.Policy{})
	for name, allowed := range map[string]bool{
		"notes": true, ".bashrc": false, ".zshenv": false, ".config/a/b": false,
	} {
		if _, err := view.CheckCreate(name); (err == nil) != allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASecretCannotBePushedOutOfTheScanOrLockedAway(t *testing.T) {
	top := makeTree(t, "ws/z/")
	put(t, top+"/ws/z/.env", "KEY=1")
	want := viewOf(t, top, policy.Policy{}).secretPaths()
	for i := range scanFolders {
		_ = os.Mkdir(fmt.Sprint(top, "/ws/", i), 0o755)
	}
	view := viewOf(t, top, policy.Policy{})
	if got := view.secretPaths(); len(want) != 1 || !slices.Equal(got, want) || len(view.Notes) != 1 {
		t.Errorf("got %q, want %q; %q", got, want, view.Notes)
	}
	_ = os.Chmod(top+"/ws/z", 0)
	defer os.Chmod(top+"/ws/z", 0o755) //nolint:errcheck // The test's clean-up would fail.
	if view = viewOf(t, top, policy.Policy{}); !view.HasSecrets() && view.CheckRead(top+"/ws/z/.env").Allowed {
		t.Error("it is neither covered nor hidden")
	}
}

func TestANewSecretIsFoundAmongManyFolders(t *testing.T) {
	top := makeTree(t, "ws/", "prepared/")
	for i := range 2 * worthWatching {
		_ = os.MkdirAll(fmt.Sprint(top, "/ws/", i, "/a"), 0o755)
	}
	view := viewOf(t, top, policy.Policy{})
	put(t, top+"/prepared/.env", "KEY=1")
	for count, change := range []func(){
		func() { put(t, top+"/ws/7/a/.npmrc", "") },
		func() { put(t, top+"/ws/7/a/.npmrc", "_authToken=1") },
		func() { put(t, top+"/ws/8/a/.env", "KEY=1") },
		func() { _ = os.Rename(top+"/prepared", top+"/ws/9/b") },
		func() { put(t, top+"/ws/9/b/.env.local", "KEY=1") },
	} {
		change()
		for range 2 {
			if view, _ = view.workspace.View(view.site); len(view.secrets) != count {
				t.Fatalf("after change %d: %q", count, view.secretPaths())
			}
		}
	}
}

func TestFilesLeaveAsProgramsSeeThem(t *testing.T) {
	top := makeTree(t, "ws/link->.env")
	put(t, top+"/ws/.env", "KEY=real")
	view := viewOf(t, top, policy.Policy{})
	file, err := view.Open("link")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	opened, _ := os.ReadFile(file.Name())
	got := string(opened) + string(view.Shown(top+"/ws/.env", []byte("KEY=older")))
	if got != strings.Repeat("KEY=glovebox-hidden", 2) {
		t.Errorf("got %q", got)
	}
	if _, err := view.Remove(".env", func(string) error { return nil }); err == nil {
		t.Error("it was removed")
	}

	// An upload is the caller's own work.
	saved, err := view.Create(".env.local")
	if err != nil {
		t.Fatal(err)
	}
	_, _ = saved.Write([]byte("KEY=uploaded"))
	if _, _, err := saved.Commit(); err != nil || len(viewOf(t, top, policy.Policy{}).secrets) != 1 {
		t.Errorf("it has a stand-in; %v", err)
	}
}

// largeView has 100,000 files in that many folders.
func largeView(b *testing.B, folders int) View {
	top := makeTree(b, "ws/.git/HEAD", "ws/.git/config", "ws/.git/hooks/", "ws/src/")
	put(b, top+"/ws/.env", "PORT=1\nKEY=1\n")
	for folder := range folders {
		_ = os.Mkdir(fmt.Sprint(top, "/ws/src/", folder), 0o755)
		for file := range 100_000 / folders {
			put(b, fmt.Sprint(top, "/ws/src/", folder, "/", file), "")
		}
	}
	return viewOf(b, top, policy.Policy{})
}

func BenchmarkView(b *testing.B) {
	for _, folders := range []int{0, 100, 1000} {
		b.Run(fmt.Sprint(folders), func(b *testing.B) {
			view := largeView(b, folders)
			for b.Loop() {
				view, _ = view.workspace.View(view.site)
				view, _ = view.Prepared(false)
				view.Mounts()
			}
		})
	}
}

func BenchmarkDecide(b *testing.B) {
	view := largeView(b, 0)
	guard := view.Guard(policy.Network{})
	for _, op := range []protocol.Op{protocol.Create, protocol.Remove, protocol.Rename, protocol.Symlink} {
		change := protocol.Change{Op: op, Path: view.Root + "/src/a/b"}
		if op == protocol.Rename || op == protocol.Symlink {
			change.From = view.Root + "/src/a/c"
		}
		b.Run(string(op), func(b *testing.B) {
			for b.Loop() {
				_, _ = guard.Decide(change, unrecorded)
				guard.Notify(made)
			}
		})
	}
}
