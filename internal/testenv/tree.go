package testenv

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A Tree is what a walk of a folder finds, by absolute path.
type Tree map[string]treeEntry

type treeEntry struct {
	mode fs.FileMode
	// contents is a file's, or a link's target.
	contents string
	modified int64
}

// ReadTree walks a folder.
func ReadTree(t testing.TB, dir string) Tree {
	t.Helper()
	tree := Tree{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		entry := treeEntry{mode: info.Mode(), modified: info.ModTime().UnixNano()}
		if info.Mode().IsRegular() {
			data, readErr := os.ReadFile(path)
			entry.contents, err = string(data), readErr
		} else if !info.IsDir() {
			entry.contents, err = os.Readlink(path)
		}
		tree[path] = entry
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func (tree Tree) pathsWith(other Tree) []string {
	all := maps.Clone(tree)
	maps.Copy(all, other)
	return slices.Sorted(maps.Keys(all))
}

// Expect stops the test unless dir is as it was when the tree was read, modes and times included.
func (tree Tree) Expect(t testing.TB, dir string) {
	t.Helper()
	got := ReadTree(t, dir)
	for _, path := range tree.pathsWith(got) {
		if got[path] != tree[path] {
			t.Fatalf("%q is %v, want %v", path, got[path], tree[path])
		}
	}
}

// ExpectRestored is Expect without times, which an undo chooses.
func (tree Tree) ExpectRestored(t testing.TB, dir string) {
	t.Helper()
	got := ReadTree(t, dir)
	for _, path := range tree.pathsWith(got) {
		if got[path].mode != tree[path].mode || got[path].contents != tree[path].contents {
			t.Fatalf("%q is %v, want %v", path, got[path], tree[path])
		}
	}
}

// ChangesTo says create, update or delete for each file and link whose contents or mode differ in a later tree.
func (tree Tree) ChangesTo(later Tree) map[string]string {
	changes := map[string]string{}
	for _, path := range tree.pathsWith(later) {
		before, was := tree[path]
		after, is := later[path]
		switch was, is = was && !before.mode.IsDir(), is && !after.mode.IsDir(); {
		case was && !is:
			changes[path] = "delete"
		case is && !was:
			changes[path] = "create"
		case is && (before.mode != after.mode || before.contents != after.contents):
			changes[path] = "update"
		}
	}
	return changes
}
