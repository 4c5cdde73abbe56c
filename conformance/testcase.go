package conformance

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// ordinaryUser owns the workspaces when root runs the suite.
const ordinaryUser = 1001

// patience bounds every wait. It is long because the machine may be busy.
const patience = 3 * time.Minute

// A testCase has a workspace, and a session's config to adjust before each run.
type testCase struct {
	*testing.T
	*suite
	root      string // holds the workspace and the state folder
	workspace string
	config    plugin.Config
	policy    *policy.Policy
}

func (s *suite) newCase(t *testing.T) *testCase {
	c := &testCase{T: t, suite: s, root: tempDir(t, s.Dir)}
	c.config = plugin.Config{Backend: s.backend, Image: s.Image, StateDir: filepath.Join(c.root, "state")}
	c.policy = &c.config.Policy
	c.useWorkspace("ws")
	return c
}

func (c *testCase) useWorkspace(name string) {
	c.workspace = filepath.Join(c.root, name)
	c.policy.Workspace = c.workspace
	c.must(os.Mkdir(c.workspace, 0o700))
	c.own(c.workspace, ordinaryUser)
}

func tempDir(t *testing.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "gb")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o755)
	}
	resolved, linkErr := filepath.EvalSymlinks(dir)
	if err := errors.Join(err, linkErr); err != nil {
		t.Fatal(err)
	}
	return resolved
}

func (c *testCase) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// own gives a tree to uid, if we are root.
func (c *testCase) own(dir string, uid int) {
	if os.Getuid() == 0 {
		c.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, uid, uid))
		}))
	}
}

// write makes a file at a path relative to the workspace, and returns its full path.
func (c *testCase) write(name, text string) string {
	path := filepath.Join(c.workspace, name)
	c.must(os.MkdirAll(filepath.Dir(path), 0o755))
	c.must(os.WriteFile(path, []byte(text), 0o644))
	c.own(c.workspace, ordinaryUser)
	c.own(filepath.Dir(path), ordinaryUser)
	return path
}

// read returns the text of a file in the workspace, or nothing if it is missing.
func (c *testCase) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.workspace, name))
	return string(data)
}

// await waits until done returns true.
func (c *testCase) await(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}
