//go:build unix

package guest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// guestWith returns one whose process has these variables besides a PATH, on which the workspace comes first.
func guestWith(t *testing.T, env variables) (g *guest, system string) {
	system, workspace := t.TempDir(), t.TempDir()
	for _, folder := range []string{system, workspace} {
		if err := os.WriteFile(filepath.Join(folder, "python3"), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", workspace+":.:"+system)
	t.Setenv("PYTHONPATH", "/image")
	for name, value := range env {
		t.Setenv(name, os.Expand(value, func(string) string { return workspace }))
	}
	g = &guest{Options: protocol.Options{Workspace: workspace, Python: true}}
	g.setEnvironment("")
	return g, system
}

func TestTheWorkspaceHasNoSayInAnInterpreterThatStartsAhead(t *testing.T) {
	g, system := guestWith(t, variables{protocol.ProgramPrefix + "PYTHONPATH": "src:$W/lib:/opt"})
	c := g.aheadOfRequest(protocol.Environment{})
	if c.path != system+"/python3" || c.env["PYTHONPATH"] != "/opt:/image" {
		t.Errorf("it is %s, with the PYTHONPATH %s", c.path, c.env["PYTHONPATH"])
	}
	if want := "src:" + g.Workspace + "/lib:/opt:/image"; g.env["PYTHONPATH"] != want {
		t.Errorf("programs get %s, want %s", g.env["PYTHONPATH"], want)
	}
	for value, starts := range map[string]bool{"/usr/lib/a.so": true, "$W/a.so": false, "/usr/lib/a.so:b.so": false} {
		g, _ := guestWith(t, variables{protocol.ImagePrefix + "LD_PRELOAD": value})
		if _, wanted := g.expected(true); wanted != starts {
			t.Errorf("with LD_PRELOAD=%s an interpreter starts ahead: %v", value, wanted)
		}
	}
}

func TestAnEnvironmentIsExpectedOnlyWhereItsWritesWait(t *testing.T) {
	g, _ := guestWith(t, nil)
	g.Environment.Venv = "/venv"
	for _, trapped := range []bool{true, false} {
		if e, _ := g.expected(trapped); e.IsZero() == trapped {
			t.Errorf("with writes stopped: %v, it expects %+v", trapped, e)
		}
	}
}

func TestThePrivateFolderLeadsNowhereElse(t *testing.T) {
	outside := t.TempDir()
	if err := os.WriteFile(outside+"/secret", []byte("secret"), 0o644); err != nil {
		t.Fatal(err)
	}
	swapped := &privateFolder{own: t.TempDir() + "/private"}
	honest := &privateFolder{own: t.TempDir() + "/private"}
	_, err := honest.write("own", []byte("own"), 0o644)
	if err != nil || string(readFile(honest.root, "own", 9)) != "own" {
		t.Fatal(err)
	}
	if os.Symlink(outside, swapped.own) != nil || os.Symlink(outside+"/secret", honest.own+"/link") != nil {
		t.Fatal("cannot make links")
	}
	if _, err := swapped.write("planted", nil, 0o644); err == nil {
		t.Error("it wrote through a link")
	}
	if data := readFile(honest.root, "link", 9); data != nil {
		t.Errorf("it read %q through a link", data)
	}
}
