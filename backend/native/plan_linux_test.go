package native

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestPlans(t *testing.T) {
	spec := backend.Spec{
		Argv: []string{"python3", "-"}, Env: []string{"PYTHONPATH=/extra"}, UID: 1000, GID: 100,
		Limits: backend.Limits{Memory: 1 << 28, Pids: 32},
		Mounts: []backend.Mount{
			{Path: "/tmp/a b", Access: backend.ReadWrite},
			{Path: "/tmp/a b/.env", Access: backend.Hidden},
			{Path: "/tmp/a b/state", Access: backend.Hidden},
			{Path: "/tmp/a b/state/x/spill", Access: backend.ReadOnly},
		},
	}
	h := host{
		python: python.Install{Path: "/home/u/py/bin/python3"},
		env:    []string{"PATH=/home/u/py/bin:" + interior.Path},
		system: []file{
			{path: "/usr", dir: true}, {path: "/usr/bin", dir: true}, {path: "/bin", target: "usr/bin"},
			{path: "/home/u/py/bin", dir: true},
		},
		devices:  []file{{path: "/dev/null"}},
		proc:     []file{{path: "/proc/sys", dir: true}, {path: "/proc/kcore"}, {path: "/proc/meminfo"}},
		isDir:    map[string]bool{"/tmp/a b": true, "/tmp/a b/state": true, "/tmp/a b/state/x/spill": true},
		landlock: landlockSockets, countsProcesses: true, login: "u",
	}
	v1, v2, root := h, h, spec
	v1.group = cgroup.Group{Dirs: map[string]string{cgroup.Memory: "/cg/memory/g", cgroup.Pids: "/cg/pids/g"}}
	v2.group = cgroup.Group{V2: true, Dirs: map[string]string{cgroup.Memory: "/cg/g", cgroup.Pids: "/cg/g"}}
	v2.landlock, v2.ungroup, root.UID, root.GID = 0, true, 0, 0
	for name, plan := range map[string]stage.Plan{
		"user":    namespacedPlan(spec, h),
		"root-v2": namespacedPlan(root, v2),
		"weak-v1": weakPlan(spec, v1, "/tmp/private"),
	} {
		var got strings.Builder
		for _, s := range plan.Steps {
			if s.Op == stage.Seccomp {
				s.Data = "" // it differs by architecture
			}
			fmt.Fprintf(&got, "%s %q %q %q %#o %d\n", s.Op, s.Path, s.Source, s.Data, s.N, s.M)
		}
		fmt.Fprintf(&got, "%q\n%q\n%q\n", plan.Programs, plan.Argv, plan.Env)
		path := "testdata/" + name + ".golden"
		if *update {
			must(t, os.WriteFile(path, []byte(got.String()), 0o644))
		}
		if want, _ := os.ReadFile(path); got.String() != string(want) {
			t.Errorf("the plan differs from %s; run with -update and read the diff:\n%s", path, &got)
		}
	}
}

func TestLoginName(t *testing.T) {
	if listed, unlisted := loginName(0), loginName(4321); listed != "root" || unlisted != "glovebox" {
		t.Errorf("got %q and %q", listed, unlisted)
	}
}
