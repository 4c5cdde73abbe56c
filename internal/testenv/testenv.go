// Package testenv tells tests which real engines and tools they may use.
//
// A test never looks for an engine by itself, so it cannot reach a default
// socket or a public registry. It is pointed at one by a GLOVEBOX_TEST_
// variable, which .ci/engines sets.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Absent skips the test for want of something. With GLOVEBOX_TEST_REQUIRE set,
// as in CI, it fails the test instead.
func Absent(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("GLOVEBOX_TEST_REQUIRE") != "" {
		t.Fatalf("required, but absent: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Extended skips a test that is too slow for every change, unless
// GLOVEBOX_TEST_EXTENDED is set, as .ci/extended sets it. That skip is never a failure.
func Extended(t testing.TB) {
	t.Helper()
	if os.Getenv("GLOVEBOX_TEST_EXTENDED") == "" {
		t.Skip("GLOVEBOX_TEST_EXTENDED is not set; .ci/extended runs this test")
	}
}

// Need returns the value of GLOVEBOX_TEST_name.
func Need(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv("GLOVEBOX_TEST_" + name)
	if value == "" {
		Absent(t, "GLOVEBOX_TEST_%s is not set; .ci/engines starts the engines and sets it", name)
	}
	return value
}

// Tool returns the path of a program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Absent(t, "%s is not installed", name)
	}
	return path
}

// Root stops a test that needs root when it has none.
func Root(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		Absent(t, "this test needs root")
	}
}

// SharedDir returns a temporary folder that every user can enter, by a short
// path with no symbolic links.
func SharedDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "gbtest")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Await waits until done returns true.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
	}
}
