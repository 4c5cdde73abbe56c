package containers

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/docker/docker/api/types/system"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRequests(t *testing.T) {
	s := Settings{
		Name: "glovebox-test", Image: "sha256:1", Runtime: "runsc",
		Argv: []string{"python3", "-"}, Env: []string{"A=b=c"}, User: "4321:4322", Groups: []string{"50"},
		Binds: []Bind{
			{Source: `/a b,c:d\数据`, Target: `/a b,c:d\数据`},
			{Source: "/deep", Target: "/deep", ReadOnly: true},
			{Source: `C:\Users\Ann Lee`, Target: "/c/Users/Ann Lee", ReadOnly: true, Shallow: true},
		},
		Tmpfs:  []Tmpfs{{Target: "/tmp", Options: []string{"rw", "exec"}}},
		Memory: 128 << 20, NoSwap: true, CPUs: 1.5, Pids: 32, AskForFilter: true,
	}
	for name, request := range map[string]any{"docker": s.docker(), "podman": s.podman()} {
		got, err := json.MarshalIndent(request, "", "  ")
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

func TestDockerFacts(t *testing.T) {
	const limits = `"MemoryLimit": true, "SwapLimit": true,
		"CpuCfsQuota": true, "CpuCfsPeriod": true, "PidsLimit": true`
	const rro = `"Runtimes": {"r": {"status":
		{"org.opencontainers.runtime-spec.features": "{\"mountOptions\":[\"rro\"]}"}}}`
	for _, c := range []struct {
		api, info string
		want      Facts
	}{
		{"1.41", limits + `, "SecurityOptions": ["name=seccomp,profile=default", "name=selinux"]`,
			Facts{Seccomp: true, SELinux: true, Memory: true, Swap: true, CPUs: true, Pids: true}},
		{"1.41", limits + `, "CgroupDriver": "none", "SecurityOptions": ["name=rootless"]`, Facts{Rootless: true}},
		{"1.42", `"SecurityOptions": ["name=seccomp,profile=unconfined"]`, Facts{Seccomp: true, Unfiltered: true}},
		{"1.41", `"Runtimes": {"r": {"path": "/usr/bin/runsc"}}`, Facts{GVisor: true}},
		{"1.44", rro + `, "KernelVersion": "6.1.0-9-amd64"`, Facts{DeepReadOnly: true}},
		{"1.44", rro + `, "KernelVersion": "5.10.0-9-amd64"`, Facts{}},
		{"1.43", rro + `, "KernelVersion": "6.1.0-9-amd64"`, Facts{}},
	} {
		var info system.Info
		must(t, json.Unmarshal([]byte("{"+c.info+"}"), &info))
		c.want.Product, c.want.Runtime, c.want.Kernel = "Docker ", "r", info.KernelVersion
		if got := dockerFacts(info, c.api, "r"); got != c.want {
			t.Errorf("API %s with %s:\ngot  %+v\nwant %+v", c.api, c.info, got, c.want)
		}
	}
}
