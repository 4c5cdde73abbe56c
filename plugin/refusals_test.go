package plugin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func TestHiddenCoversTheWholeDiskInEveryMode(t *testing.T) {
	top := testenv.SharedDir(t)
	in := func(name string) string { return filepath.Join(top, name) }
	want := map[string]bool{
		"ws/.env.local": true, "ws/keys/id": true, "home/.ssh/id": true, "config.toml": true, "state/journal/1": true,
		"ws/main.py": false, "ws/sub/.env": false, "home/notes": false, "state/outputs/session/1": false,
	}
	for name := range want {
		if os.MkdirAll(filepath.Dir(in(name)), 0o755) != nil || os.WriteFile(in(name), nil, 0o644) != nil {
			t.Fatal("cannot make", name)
		}
	}
	if err := os.Symlink(in("home/.ssh"), in("ws/link")); err != nil {
		t.Fatal(err)
	}
	want["ws/link/id"], want["ws/link/absent"], want["ws/absent"] = true, true, false

	session, err := plugin.New(plugin.Config{
		Backend: native.New(native.Options{}), StateDir: in("state"), Private: []string{in("config.toml")},
		Policy: policy.Policy{Workspace: in("home"), Hide: []string{".env*", "keys", in("home/.ssh")}},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	scope := &plugin.Scope{Workspace: in("ws"), Mode: policy.DangerFullAccess}
	for name, hidden := range want {
		if got, err := session.Refusals(scope, []string{in(name)}, false); err != nil || (got[0] != "") != hidden {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, hidden)
		}
	}
}
