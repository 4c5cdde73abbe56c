package oci

import (
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox-sh/glovebox/backend"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// populate makes files under dir: "a/" is a folder, and "a -> b" a link.
func populate(t testing.TB, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		link, target, isLink := strings.Cut(name, " -> ")
		path := filepath.Join(dir, link)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			must(t, os.Symlink(target, path))
		case strings.HasSuffix(name, "/"):
			must(t, os.MkdirAll(path, 0o755))
		default:
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

func TestTranslate(t *testing.T) {
	const work = `/a b,c:d\数据`
	base := plan{
		Spec: backend.Spec{
			Argv: []string{"python3", "-c", "pass"}, Env: []string{"LANG=C", "TEXT=two\nlines"}, UID: 4321, GID: 4322,
			Limits: backend.Limits{Memory: 128 << 20, CPUs: 1.5, Pids: 32},
		},
		name:     "glovebox-test",
		imageEnv: []string{"PATH=/opt/bin", "LANG=C.UTF-8", "HOME=/root", "malformed"},
		binds: []bind{
			{source: "/image/usr", target: "/usr"},
			{source: work, target: work, writable: true, recursive: true},
			{source: work + "/data", target: work + "/data", recursive: true, submounts: true},
		},
	}
	v1 := cgroups{mount: cgroupMount, parent: "/", memory: true, cpu: true, pids: true, swap: true}
	for name, change := range map[string]func(*plan){
		"root-v1":  func(p *plan) { p.cgroups = v1 },
		"rootless": func(p *plan) { p.rootless, p.nproc = true, true },
		"gvisor":   func(p *plan) { p.gvisor, p.cgroups = true, v1; p.cgroups.pids = false },
		"rootless-v2": func(p *plan) {
			p.rootless, p.nproc = true, true
			p.cgroups = cgroups{
				mount: cgroupMount, parent: "/user.slice", v2: true, memory: true, pids: true, swap: true,
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := base
			change(&p)
			got, err := json.MarshalIndent(translate(p), "", "\t")
			must(t, err)
			golden := filepath.Join("testdata", name+".json")
			if *update {
				must(t, os.WriteFile(golden, append(got, '\n'), 0o644))
			}
			want, err := os.ReadFile(golden)
			must(t, err)
			if string(got)+"\n" != string(want) {
				t.Errorf("differs from %s (-update rewrites it):\n%s", golden, got)
			}
		})
	}
}

func TestSeccompRefusesByDefault(t *testing.T) {
	config := translate(plan{})
	must(t, addSeccomp(config, false))
	profile := config.Linux.Seccomp
	if profile.DefaultAction != specs.ActErrno || len(profile.Architectures) != 1 {
		t.Errorf("default %s, architectures %v", profile.DefaultAction, profile.Architectures)
	}
	for name, want := range map[string]bool{
		"read": true, "seccomp": true, "mount": false, "unshare": false, "clone3": false, "bpf": false, "keyctl": false,
	} {
		allowed := slices.ContainsFunc(profile.Syscalls, func(c specs.LinuxSyscall) bool {
			return c.Action == specs.ActAllow && slices.Contains(c.Names, name)
		})
		if allowed != want {
			t.Errorf("%s allowed: %v", name, allowed)
		}
	}
}

func TestSkeleton(t *testing.T) {
	image := populate(t, t.TempDir(), map[string]string{
		"usr/lib/libc": "", "etc/hosts": "", "var/lib/dpkg/status": "", "var/note": "", "var/empty/": "",
		"lib -> /usr/lib": "", "tmp/": "",
	})
	s := skeleton{image: rootfs{dir: image}, dir: filepath.Join(t.TempDir(), "root")}
	must(t, s.build("/", []point{
		{"/tmp", true}, {"/tmp/work", true}, {"/etc/hosts", false}, {"/var/www/site", true},
		{"/var/www/site/.git", true}, {"/lib/mine", false},
	}))
	var got []string
	must(t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		name := path[len(s.dir):]
		if target, err := os.Readlink(path); err == nil {
			name += "->" + target
		} else if entry.IsDir() {
			name += "/"
		}
		got = append(got, name)
		return err
	}))
	want := "/ /etc/ /lib/ /lib/libc->/usr/lib/libc /lib/mine /tmp/ /usr/ " +
		"/var/ /var/empty/ /var/lib/ /var/note /var/www/ /var/www/site/"
	if strings.Join(got, " ") != want {
		t.Errorf("skeleton:\n got %v\nwant %v", got, want)
	}
	got = nil
	for _, b := range s.binds {
		got = append(got, b.target)
	}
	if want := []string{"/etc", "/usr", "/var/lib", "/var/note"}; !slices.Equal(got, want) {
		t.Errorf("binds %v, want %v", got, want)
	}
}

// These trees stand in for cgroupfs: they test our reading of it, not the kernel.
func TestCgroupV2Files(t *testing.T) {
	mount := populate(t, t.TempDir(), map[string]string{
		"cgroup.controllers": "cpu memory pids", "cgroup.subtree_control": "cpu memory pids", "cgroup.procs": "1\n2\n",
		"idle/cgroup.type": "domain", "idle/cgroup.subtree_control": "memory pids", "idle/cgroup.procs": "",
		"busy/cgroup.type": "domain", "busy/cgroup.subtree_control": "memory pids", "busy/cgroup.procs": "7\n",
		"box/memory.max": "4096\n", "box/memory.swap.max": "0\n", "box/cpu.max": "max 100000\n", "box/pids.max": "9\n",
		"box/cgroup.subtree_control": "", "box/memory.events": "oom 1\noom_kill 1\n",
		"calm/memory.events": "oom 1\noom_kill 0\n",
	})
	for own, want := range map[string]string{
		"/idle/a.scope": "/idle memory pids", "/busy/a.scope": " ", "/absent/a.scope": " ",
	} {
		c := cgroups{mount: mount, v2: true}
		c.findV2(true, mount+own)
		if got := c.parent + " " + strings.Join(c.controllers(), " "); got != want {
			t.Errorf("from %q: got %q, want %q", own, got, want)
		}
	}
	c := findCgroups(mount, false)
	got := c.confirm("box", backend.Limits{Memory: 4096, CPUs: 1, Pids: 9}).controllers()
	if !c.cpu || !slices.Equal(got, []string{"memory", "pids"}) {
		t.Errorf("of %v, confirmed %v; the CPU limit alone was not set", c.controllers(), got)
	}
	if got := readText(mount, "box", "cgroup.subtree_control"); got != "+cpu" {
		t.Errorf("the cpu controller is not held against a reload of systemd: %q", got)
	}
	if !c.memoryKilled("box") || c.memoryKilled("calm") {
		t.Error("memory kills are misread")
	}
}
