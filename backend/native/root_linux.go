package native

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

const (
	bindWritable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	bindReadOnly = bindWritable | unix.MOUNT_ATTR_RDONLY
	// A device on a read-only mount can be written, but not given a new mode or owner.
	bindDevice = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY

	unreadable    = "/glovebox/" + interior.Unreadable
	compiledGuest = "/glovebox/compiled"
	hiddenMode    = "mode=0111"
)

// A node is one thing in the sandbox's root, and the step that puts it there.
type node struct {
	stage.Step
	dir bool
}

func (n node) hidesFolder() bool { return n.Op == stage.Mount && n.Data == hiddenMode }

func (n node) isScratch() bool { return n.Op == stage.Mount && n.Source == "tmpfs" && !n.hidesFolder() }

func (n node) writable() bool { return n.isScratch() || n.Op == stage.Bind && n.N == bindWritable }

// A tree maps paths to nodes.
type tree map[string]node

// show puts a file of the host at its own path.
func (t tree) show(f file, attributes uint64) { t.showFrom(f.path, f, attributes) }

// showFrom puts the host's source at f's path.
func (t tree) showFrom(source string, f file, attributes uint64) {
	step := stage.Step{Op: stage.Bind, Path: f.path, Source: stage.Host + source, N: attributes}
	if f.target != "" {
		step = stage.Step{Op: stage.Link, Path: f.path, Data: f.target}
	}
	t[f.path] = node{step, f.dir}
}

func (t tree) mount(kind, path, options string, flags uint64) {
	step := stage.Step{Op: stage.Mount, Path: path, Source: kind, Data: options, N: unix.MS_NOSUID | flags}
	t[path] = node{step, true}
}

func (t tree) create(path, text string, mode uint64) {
	t[path] = node{Step: stage.Step{Op: stage.Create, Path: path, Data: text, N: mode}}
}

func (t tree) hide(path string, dir bool) {
	if dir {
		t.mount("tmpfs", path, hiddenMode, unix.MS_NODEV)
	} else {
		t[path] = node{Step: stage.Step{Op: stage.Bind, Path: path, Source: unreadable, N: bindReadOnly}}
	}
}

// above returns the nearest node that path lies below, or none for the bare root.
func (t tree) above(path string) node {
	for path != "/" {
		path = filepath.Dir(path)
		if n, ok := t[path]; ok {
			return n
		}
	}
	return node{}
}

// layout decides what is where in the sandbox's root.
func layout(spec backend.Spec, h host) tree {
	t := tree{}
	for _, f := range h.system {
		t.show(f, bindReadOnly)
	}
	maps.DeleteFunc(t, func(path string, _ node) bool { return t.above(path).Op != "" })
	// A workspace in a system folder, such as /usr/src, is seen only if it is mounted.
	if spec.Workspace != "" && t.above(spec.Workspace).Op == stage.Bind {
		t.hide(spec.Workspace, true)
	}
	t.addKernel(spec, h)
	for name, text := range interior.Etc(spec.UID, spec.GID) {
		t.create("/etc/"+name, text, 0o644)
	}
	t.create("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", 0o644)
	t.show(file{path: "/etc/mtab", target: "/proc/self/mounts"}, 0)
	t.addEtc(h)
	if h.compiled != "" {
		t.showFrom(h.compiled, file{path: compiledGuest}, bindReadOnly)
	}

	scratch, _ := spec.Scratch()
	for _, dir := range scratch {
		options := "mode=1777"
		if dir == interior.Home {
			options = fmt.Sprintf("mode=0700,uid=%d,gid=%d", spec.UID, spec.GID)
		}
		if size := spec.Limits.Memory; size > 0 {
			// An inode takes about a kilobyte that size does not count.
			options += fmt.Sprintf(",size=%d,nr_inodes=%d", size, max(size>>10, 1024))
		}
		t.mount("tmpfs", dir, options, unix.MS_NODEV)
	}

	if spec.Home != "" {
		t.showFrom(spec.Home, file{path: interior.Home, dir: true}, bindWritable)
	}

	if h.template != nil {
		t.addMounts(relocated(h.template.Mounts, h))
		return t
	}
	t.addMounts(expand(spec.Mounts, h))
	for _, link := range links.Needed(spec) {
		t.link(link)
	}
	return t
}

// addMounts adds mounts, each in place of whatever the tree has at or below its path.
func (t tree) addMounts(mounts []mount) {
	mounted := tree{}
	for _, m := range mounts {
		switch m.access {
		case backend.ReadWrite:
			mounted.showFrom(m.source, m.file, bindWritable)
		case backend.ReadOnly:
			mounted.showFrom(m.source, m.file, bindReadOnly)
		default:
			mounted.hide(m.path, m.dir)
		}
	}
	maps.DeleteFunc(t, func(path string, _ node) bool { return mounted.above(path).Op != "" })
	maps.Copy(t, mounted)
}

// link adds a symbolic link, unless the sandbox has something else at its path, or the host's own files around it.
func (t tree) link(link backend.Link) {
	if parent := t.above(link.Path); parent.Op != "" && !parent.isScratch() {
		return
	}
	for path := range t {
		if hostpath.Within(link.Path, path) {
			return
		}
	}
	t.show(file{path: link.Path, target: link.Target}, 0)
}

// addKernel adds /dev, /proc and the cgroup.
func (t tree) addKernel(spec backend.Spec, h host) {
	for _, device := range h.devices {
		t.show(device, bindDevice)
	}
	t.mount("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=0620,max=256", unix.MS_NOEXEC)
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		t.show(file{path: "/dev/" + name, target: target}, 0)
	}

	t.mount("proc", "/proc", "", unix.MS_NODEV|unix.MS_NOEXEC)
	if h.template != nil {
		t.hide("/sys/fs/cgroup", true) // This is a place for forks to mount theirs, as they do the rest.
		return
	}
	masked := strings.Fields(`cmdline kallsyms kcore key-users keys kmsg kpagecgroup kpagecount kpageflags
		latency_stats pagetypeinfo sched_debug slabinfo sysrq-trigger timer_list vmallocinfo acpi asound scsi`)
	for _, f := range h.proc {
		switch name := filepath.Base(f.path); {
		case slices.Contains(masked, name):
			t.hide(f.path, f.dir)
		case name == "sys" || spec.UID == 0:
			// Their owner needs no capability to write them, or to change their modes for the whole machine.
			t[f.path] = node{stage.Step{Op: stage.Bind, Path: f.path, Source: f.path, N: bindReadOnly}, f.dir}
		}
	}

	for controller, dir := range h.group.Dirs {
		path := "/sys/fs/cgroup"
		if !h.group.V2 {
			path += "/" + controller
		}
		t[path] = node{stage.Step{Op: stage.Bind, Path: path, Source: stage.Host + dir, N: bindReadOnly}, true}
	}
}

// A mount is one of a Spec's, with what is known of its file.
type mount struct {
	file
	source string
	access backend.Access
}

// expand replaces a mount of "/" with mounts of what is in it. That leaves the
// sandbox its own folders, and keeps the system read-only and the sockets of
// the host's services out of sight.
func expand(mounts []backend.Mount, h host) []mount {
	var out []mount
	for _, m := range mounts {
		if m.Path != "/" {
			out = append(out, mount{file{path: m.Path, dir: h.isDir[m.Path]}, m.Source(), m.Access})
			continue
		}
		own := []string{"/dev", "/proc", "/sys", "/run", "/tmp", filepath.Dir(interior.Home), stage.Host}
		for _, f := range h.top {
			if !slices.Contains(own, f.path) && !slices.Contains(python.SystemDirs(), f.path) {
				out = append(out, mount{f, f.path, m.Access})
			}
		}
		for _, f := range h.system {
			if f.dir && slices.Contains(python.SystemDirs(), f.path) {
				out = append(out, mount{f, f.path, backend.ReadOnly})
			}
		}
	}
	return out
}

// build returns the steps that make the tree, parents first.
func (t tree) build() []stage.Step {
	steps := []stage.Step{
		{Op: stage.Mkdir, Path: filepath.Dir(unreadable), N: 0o555},
		{Op: stage.Create, Path: unreadable},
	}
	made := map[string]bool{"/": true, filepath.Dir(unreadable): true}
	var mkdir func(path string, mode uint64)
	mkdir = func(path string, mode uint64) {
		if !made[path] {
			mkdir(filepath.Dir(path), mode)
			made[path] = true
			steps = append(steps, stage.Step{Op: stage.Mkdir, Path: path, N: mode})
		}
	}
	var seals []stage.Step
	for _, path := range slices.Sorted(maps.Keys(t)) {
		n := t[path]
		// Mount points are made only in our own tmpfs, never among the host's files.
		if parent := t.above(path); parent.Op == "" || parent.Source == "tmpfs" {
			mode := uint64(0o555)
			if parent.hidesFolder() {
				mode = 0o111
			}
			mkdir(filepath.Dir(path), mode)
			if n.dir {
				mkdir(path, mode)
			} else if n.Op == stage.Bind {
				steps = append(steps, stage.Step{Op: stage.Create, Path: path})
			}
		}
		made[path] = true
		steps = append(steps, n.Step)
		if path == "/proc" { // /proc/sys is not read-only yet.
			sysctl := "/proc/sys/" + strings.ReplaceAll(interior.LowPorts, ".", "/")
			steps = append(steps, stage.Step{Op: stage.Write, Path: sysctl, Data: "0"})
		}
		if n.hidesFolder() {
			seals = append(seals, stage.Step{Op: stage.Seal, Path: path})
		}
	}
	return append(steps, seals...)
}
