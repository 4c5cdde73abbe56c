package docker

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/internal/engine"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// nowhere is a connection to no engine.
var nowhere = &connection{Client: containers.Client{Client: &engine.Client{}}}

func example() (backend.Spec, engine.Image, host) {
	const work = `/a b,c:d\数据`
	spec := backend.Spec{
		Image: "example", Argv: []string{"python3", "-c", "pass"}, Env: []string{"LANG=C", "TEXT=two\nlines"},
		UID: 4321, GID: 4322,
		Limits: backend.Limits{Memory: 128 << 20, CPUs: 1.5, Pids: 32},
		Mounts: []backend.Mount{
			{Path: work, Access: backend.ReadWrite},
			{Path: work + "/.env", Access: backend.Hidden},
			{Path: work + "/data"},
			{Path: work + "/keys", Access: backend.Hidden},
		},
	}
	image := engine.Image{
		ID: "sha256:1", Env: []string{"PATH=/opt/bin", "LANG=C.UTF-8", "HOME=/root"},
		Volumes: []string{"/tmp", "data/"},
	}
	return spec, image, host{
		facts:  containers.Facts{Cores: 4, Memory: true, Swap: true, CPUs: true, Pids: true},
		etc:    "/state/etc",
		isFile: map[string]bool{work + "/.env": true, `C:\Users\Ann Lee\数据\.env`: true},
	}
}

func TestSettings(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the golden files join paths with slashes")
	}
	for name, change := range map[string]func(*backend.Spec, *host){
		"rootful":  func(*backend.Spec, *host) {},
		"rootless": func(_ *backend.Spec, h *host) { h.facts = containers.Facts{Rootless: true, DeepReadOnly: true} },
		"gvisor":   func(s *backend.Spec, h *host) { s.Mounts, h.facts.GVisor = nil, true },
		"windows": func(s *backend.Spec, h *host) {
			const work = `C:\Users\Ann Lee\数据`
			s.Mounts = []backend.Mount{
				{Path: work, Access: backend.ReadWrite},
				{Path: work + `\.env`, Access: backend.Hidden},
				{Path: work + `\keys`, Access: backend.Hidden},
				{Path: `D:\`},
			}
			s.UID, s.GID, h.etc, h.windows = -1, -1, `C:\state`, true
		},
	} {
		spec, image, h := example()
		change(&spec, &h)
		s, err := newSettings(spec, image, h)
		must(t, err)
		got, err := json.MarshalIndent(s, "", "  ")
		must(t, err)
		golden := filepath.Join("testdata", name+".json")
		if got = append(got, '\n'); *update {
			must(t, os.WriteFile(golden, got, 0o644))
		}
		if want, _ := os.ReadFile(golden); string(got) != string(want) {
			t.Errorf("%s differs; got:\n%s", golden, got)
		}
	}
}

func TestVolumeOverTheWorkspaceIsRefused(t *testing.T) {
	spec, image, h := example()
	image.Volumes = []string{spec.Mounts[0].Path + "/cache"}
	_, err := newSettings(spec, image, h)
	wantError(t, err, "declares the volume")
}

func TestWarningsTakeAwayGuarantees(t *testing.T) {
	_, _, h := example()
	for warning, want := range map[string][3]bool{
		"IPv4 forwarding is disabled. Networking will not work.":                            {true, true, true},
		"Your kernel does not support swap limit capabilities. Memory limited without swap": {false, true, true},
		"Your kernel does not support CPU CFS scheduler. CPU period/quota discarded.":       {true, false, true},
		"Your kernel does not support PIDs limit capabilities. PIDs limit discarded.":       {true, true, false},
		"Resource limits are not supported and ignored on cgroups V1 rootless systems":      {false, false, false},
	} {
		g := describe(withoutDroppedLimits(h.facts, []string{warning}), false).Guarantees
		if got := [3]bool{g.Memory, g.CPUs, g.Pids}; got != want {
			t.Errorf("after %q, memory, CPUs and pids are %v", warning, got)
		}
	}
}

func TestNoSwapNeedsNoSwapLimit(t *testing.T) {
	f := containers.Facts{Memory: true, CPUs: true, Pids: true}
	info := describe(f, true)
	if !info.Guarantees.Memory || len(info.Advice) > 0 || describe(f, false).Guarantees.Memory {
		t.Errorf("without swap: %+v; with it: %+v", info, describe(f, false))
	}
}

func TestVirtioFSFailureHasAHint(t *testing.T) {
	said := errors.New(`mountpoint "/run/host_virtiofs/a" is outside of rootfs "/b"`)
	wantError(t, explainStart(said, nowhere), "gRPC FUSE")
}

func TestAGuestThatCannotStartIsExplained(t *testing.T) {
	for said, want := range map[string]string{
		`exec: "/glovebox/guest/glovebox-guest": permission denied`:               "noexec",
		`exec: "/glovebox/guest/glovebox-guest": stat: no such file or directory`: "does not see the state folder",
		`exec /glovebox/guest/glovebox-guest: exec format error`:                  "another architecture",
		`exec: "apparmor_parser": executable file not found in $PATH`:             "could not start a sandbox",
	} {
		wantError(t, explainStart(errors.New(said), nowhere), want)
	}
}
