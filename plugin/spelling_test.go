//go:build linux

package plugin_test

import (
	"os"
	"strings"
	"testing"
)

// A hard link gives a secret a second spelling, as a filesystem that ignores letter case would.
func TestIgnoredLetterCaseIsSaidOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	put(t, d.path(".env"), "KEY=1")
	if err := os.Link(d.path(".env"), d.path(".ENV")); err != nil {
		t.Fatal(err)
	}
	for _, first := range []bool{true, false} {
		r := d.do("python", object{"code": "pass"})
		if strings.Contains(r.Text, "ignores letter case") != first || r.Sandbox.Enforcement != "partial" {
			t.Errorf("first: %v; enforcement: %s; text: %s", first, r.Sandbox.Enforcement, r.Text)
		}
	}
}
