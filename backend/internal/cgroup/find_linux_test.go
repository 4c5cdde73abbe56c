package cgroup

import (
	"maps"
	"os"
	"testing"
)

func TestParent(t *testing.T) {
	top := t.TempDir()
	if err := os.MkdirAll(top+"/app.slice/shell.scope", 0o755); err != nil {
		t.Fatal(err)
	}
	slice := top + "/app.slice"
	for name, text := range map[string]string{"/cgroup.procs": "", "/cgroup.subtree_control": "memory pids\n"} {
		if err := os.WriteFile(slice+name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	v2 := "1 0 0:1 / " + top + " rw shared:4 - cgroup2 cgroup2 rw\n"
	for _, c := range []struct {
		membership, mountinfo string
		want                  Group
	}{
		{"0::/app.slice/shell.scope\n", v2, Group{true, map[string]string{Memory: slice, Pids: slice}}},
		{"0::/../elsewhere\n", v2, Group{}},
		{"2:cpu,cpuacct:/docker/app.slice\n", "1 0 0:1 /docker " + top + " rw - cgroup cgroup rw,cpu,cpuacct\n",
			Group{false, map[string]string{CPU: slice}}},
	} {
		if got := parent(c.membership, c.mountinfo); got.V2 != c.want.V2 || !maps.Equal(got.Dirs, c.want.Dirs) {
			t.Errorf("%q: got %v, want %v", c.membership, got, c.want)
		}
	}
}
