package home

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// used returns a home that has a file in it, and that file.
func used(t *testing.T, state, workspace, name string) (Home, string) {
	t.Helper()
	h := For(state, workspace, name, fileowner.For(state))
	file := filepath.Join(h.Path, "cache")
	if err := h.Use(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return h, file
}

func TestResetEmptiesOneHome(t *testing.T) {
	state := t.TempDir()
	h, file := used(t, state, "/a", "native")
	_, otherImage := used(t, state, "/a", "debian")
	_, otherWorkspace := used(t, state, "/b", "native")
	// Go's module cache is read-only, and a link must not be followed.
	_ = os.Symlink(filepath.Dir(otherImage), filepath.Join(h.Path, "link"))
	_ = os.Chmod(h.Path, 0o500)
	for range 2 {
		if err := h.Reset(); err != nil {
			t.Fatal(err)
		}
	}
	if hostpath.Exists(file) || !hostpath.Exists(otherImage) || !hostpath.Exists(otherWorkspace) {
		t.Error("Reset must remove that home's files, and no other's")
	}
}

func TestPruneGoesByUse(t *testing.T) {
	state, long := t.TempDir(), time.Now().Add(-maxUnused-time.Hour)
	stale, staleFile := used(t, state, "/a", "")
	revived, revivedFile := used(t, state, "/b", "")
	for _, h := range []Home{stale, revived} {
		if err := os.Chtimes(filepath.Dir(h.Path), long, long); err != nil {
			t.Fatal(err)
		}
	}
	if err := revived.Use(); err != nil {
		t.Fatal(err)
	}
	Prune(state)
	if left, _ := os.ReadDir(filepath.Join(state, "homes")); len(left) != 1 || hostpath.Exists(staleFile) ||
		!hostpath.Exists(revivedFile) {
		t.Errorf("left %v", left)
	}
}
