//go:build linux

package plugin_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A hard link gives git's config a second spelling, as a filesystem that ignores letter case would.
func TestIgnoredLetterCaseIsSaidOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	if out, err := exec.Command(testenv.Tool(t, "git"), "init", d.path(".")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	put(t, d.path(".GIT/keep"), "")
	if err := os.Link(d.path(".git/config"), d.path(".GIT/CONFIG")); err != nil {
		t.Fatal(err)
	}
	for _, first := range []bool{true, false} {
		r := d.do("python", object{"code": "pass"})
		if strings.Contains(r.Text, "ignores letter case") != first || r.Sandbox.Enforcement != "partial" {
			t.Errorf("first: %v; enforcement: %s; text: %s", first, r.Sandbox.Enforcement, r.Text)
		}
	}
}
