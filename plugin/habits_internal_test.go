package plugin

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// The denials are given, so that no program has to ask for a real host.
func TestARefusedIndexPointsToPackages(t *testing.T) {
	config := Config{Backend: native.New(native.Options{StateDir: t.TempDir()}), StateDir: t.TempDir()}
	config.Policy.Workspace = t.TempDir()
	session, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for target, want := range map[string]bool{"pypi.org:443": true, "api.test:443": false} {
		end := result.Ending{Denials: []result.Denial{{Kind: result.NetworkDenial, Target: target}}}
		note := (&invocation{session: session}).habitNote(nil, sandbox.Exit{}, end)
		if strings.Contains(note, "in packages") != want {
			t.Errorf("a denial of %s has the note %q", target, note)
		}
	}
}
