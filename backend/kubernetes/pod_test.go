//go:build unix

package kubernetes

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestPodGolden(t *testing.T) {
	for name, c := range map[string]struct {
		common setup
		spec   backend.Spec
	}{
		"least": {
			setup{claim: "c", root: "/w", guest: delivery.Guest{Folder: "/w/state/guest/1", Argv: []string{"/guest"}}},
			backend.Spec{UID: 1000, GID: 1000},
		},
		"most": {
			setup{claim: "c", root: "/w", runtimeClass: "gvisor", owners: owners("ns/server/1234", "ns"), boot: "b"},
			backend.Spec{
				Image: "example.test/python:3",
				Argv:  []string{"python3", "-c", "print('$(HOME) $$')"},
				Env:   []string{"A=first", "A=$(HOME)\n=", "GLOVEBOX_GUEST_SEAL=", "HOME=/tmp"},
				Mounts: []backend.Mount{
					{Path: "/w/$(A) b:c", Access: backend.ReadWrite},
					{Path: "/w/$(A) b:c/.env", Access: backend.Hidden},
					{Path: "/w/$(A) b:c/.git/hooks"},
					{Path: "/w/$(A) b:c/keys", Access: backend.Hidden},
					{Path: "/w/$(A) b:c/state", Access: backend.Hidden},
					{Path: "/w/$(A) b:c/state/file"},
					{Path: "/w/$(A) b:c/state/my/folder", Access: backend.ReadWrite},
					{Path: "/w/$(A) b:c/state/my/folder/deeper"},
				},
				UID: 4321, GID: 0,
				Limits: backend.Limits{Memory: 16 << 20, CPUs: 0.0101, Pids: 32},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod, err := newPod("glovebox-1", c.common, c.spec,
				map[string]bool{"/w/$(A) b:c/.env": true, "/w/$(A) b:c/state/file": true})
			if err != nil {
				t.Fatal(err)
			}
			got, _ := json.MarshalIndent(pod, "", " ")
			got = append(bytes.ReplaceAll(got, []byte(runtime.GOARCH), []byte("ARCH")), '\n')
			golden := filepath.Join("testdata", name+".json")
			if *update {
				if err := os.WriteFile(golden, got, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, _ := os.ReadFile(golden); string(got) != string(want) {
				t.Errorf("the Pod differs from %s (-update rewrites it):\n%s", golden, got)
			}
		})
	}
}

func TestPodRefusals(t *testing.T) {
	for want, spec := range map[string]backend.Spec{
		"cannot run as root":          {},
		"cannot see /w2":              {UID: 1, Mounts: []backend.Mount{{Path: "/w2"}}},
		"every extra path under /w":   {UID: 1, Mounts: []backend.Mount{{Path: "/"}}},
		`variables: change "/w/\xff"`: {UID: 1, Mounts: []backend.Mount{{Path: "/w/\xff"}}},
		`variables: change "TOKEN"`:   {UID: 1, Env: []string{"TOKEN=secret\xff"}},
	} {
		spec.Argv = []string{"python3"}
		_, err := newPod("n", setup{claim: "c", root: "/w"}, spec, nil)
		wantError(t, err, want)
	}
}
