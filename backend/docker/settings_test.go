package docker

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func example() (backend.Spec, site) {
	const work = `/a b,c:d\数据`
	return backend.Spec{
			Image: "example", Argv: []string{"python3", "-c", "pass"}, Env: []string{"LANG=C", "TEXT=two\nlines"}, UID: 4321, GID: 4322,
			Limits: backend.Limits{Memory: 128 << 20, CPUs: 1.5, Pids: 32},
			Mounts: []backend.Mount{
				{Path: work, Access: backend.ReadWrite},
				{Path: work + "/.env", Access: backend.Hidden},
				{Path: work + "/data"},
				{Path: work + "/keys", Access: backend.Hidden},
			},
		}, site{
			facts:     engine.Facts{Cores: 4, Memory: true, Swap: true, CPUs: true, Pids: true},
			image:     engine.Image{ID: "sha256:1", Env: []string{"PATH=/opt/bin", "LANG=C.UTF-8", "HOME=/root"}, Volumes: []string{"/tmp", "data/"}},
			etc:       "/state/etc",
			files:     map[string]bool{work + "/.env": true},
			guestPath: func(path string) string { return path },
		}
}

func TestSettings(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the golden files join paths with slashes")
	}
	for name, change := range map[string]func(*backend.Spec, *site){
		"rootful":  func(*backend.Spec, *site) {},
		"rootless": func(_ *backend.Spec, at *site) { at.facts = engine.Facts{Rootless: true, DeepReadOnly: true} },
		"gvisor":   func(s *backend.Spec, at *site) { s.Mounts, at.facts.GVisor = nil, true },
		"windows": func(s *backend.Spec, at *site) {
			s.Mounts = []backend.Mount{{Path: `C:\Users\Ann Lee\数据`, Access: backend.ReadWrite}, {Path: `C:\Users\Ann Lee\数据\keys`, Access: backend.Hidden}, {Path: `D:\`}}
			s.UID, s.GID, at.etc, at.guestPath = -1, -1, `C:\state`, hostpath.FromDrive
		},
	} {
		spec, at := example()
		change(&spec, &at)
		s, err := settings(spec, at)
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
	spec, at := example()
	at.image.Volumes = []string{spec.Mounts[0].Path + "/cache"}
	_, err := settings(spec, at)
	wantError(t, err, "declares the volume")
}

func TestWarningsTakeAwayGuarantees(t *testing.T) {
	_, at := example()
	for warning, want := range map[string][3]bool{
		"IPv4 forwarding is disabled. Networking will not work.":                            {true, true, true},
		"Your kernel does not support swap limit capabilities. Memory limited without swap": {false, true, true},
		"Your kernel does not support CPU CFS scheduler. CPU period/quota discarded.":       {true, false, true},
		"Your kernel does not support PIDs limit capabilities. PIDs limit discarded.":       {true, true, false},
		"Resource limits are not supported and ignored on cgroups V1 rootless systems":      {false, false, false},
	} {
		g := describe(heed(at.facts, []string{warning}), false).Guarantees
		if got := [3]bool{g.Memory, g.CPUs, g.Pids}; got != want {
			t.Errorf("after %q, memory, CPUs and pids are %v", warning, got)
		}
	}
}

func TestNoSwapNeedsNoSwapLimit(t *testing.T) {
	f := engine.Facts{Memory: true, CPUs: true, Pids: true}
	if info := describe(f, true); !info.Guarantees.Memory || len(info.Advice) > 0 || describe(f, false).Guarantees.Memory {
		t.Errorf("without swap: %+v; with it: %+v", info, describe(f, false))
	}
}

func TestVirtioFSFailureHasAHint(t *testing.T) {
	wantError(t, explain(errors.New(`mountpoint "/run/host_virtiofs/a" is outside of rootfs "/b"`), backend.Spec{}, nil), "gRPC FUSE")
}

func TestEnginesMissingProgramIsNotBlamedOnTheImage(t *testing.T) {
	for program, blamed := range map[string]bool{"python3": true, "apparmor_parser": false} {
		said := errors.New(`exec: "` + program + `": executable file not found in $PATH`)
		got := explain(said, backend.Spec{Argv: []string{"python3"}}, &link{Client: &engine.Client{}})
		if strings.Contains(got.Error(), "has no python3") != blamed {
			t.Errorf("without %s: %v", program, got)
		}
	}
}
