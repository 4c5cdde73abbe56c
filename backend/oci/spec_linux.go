package oci

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	readOnlyPaths   = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	terminalOptions = []string{"newinstance", "ptmxmode=0666", "mode=0620"}
)

// A plan is a Spec with every fact about this machine that its translation needs.
type plan struct {
	backend.Spec
	name     string
	imageEnv []string
	binds    []bind

	rootless, gvisor bool
	cgroups          cgroups
	nproc            bool // RLIMIT_NPROC can stand in for the pids controller
}

// A bind shows source at target.
type bind struct {
	source, target string
	writable       bool
	recursive      bool // with the mounts below it
	noexec         bool // as its source is; a user namespace may not lift that
	submounts      bool // read-only and recursive, with mounts below it to be made so
}

// ids returns the process's ids inside the sandbox. A runtime with no
// privileges can map only the caller, and needs a root, so the caller is that.
func (p plan) ids() (uid, gid int) {
	if p.rootless {
		return 0, 0
	}
	return p.UID, p.GID
}

// translate is pure: the same plan always gives the same config.
func translate(p plan) *specs.Spec {
	uid, gid := p.ids()
	config := &specs.Spec{
		Version:  "1.0.2",
		Hostname: interior.Hostname,
		Root:     &specs.Root{Path: "root", Readonly: true},
		Mounts:   mounts(p),
		Process: &specs.Process{
			Args: p.Argv, Env: environment(p.imageEnv, p.Spec), Cwd: "/",
			User:            specs.User{UID: uint32(uid), GID: uint32(gid)},
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
			Rlimits:         []specs.POSIXRlimit{{Type: "RLIMIT_CORE"}},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.CgroupNamespace},
			},
			MaskedPaths: maskedPaths, ReadonlyPaths: readOnlyPaths,
			Sysctl: map[string]string{interior.LowPorts: "0"},
		},
	}
	linux := config.Linux
	if p.rootless && !p.gvisor { // runsc makes its own
		linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
		linux.UIDMappings = []specs.LinuxIDMapping{{HostID: uint32(p.UID), Size: 1}}
		linux.GIDMappings = []specs.LinuxIDMapping{{HostID: uint32(p.GID), Size: 1}}
	}
	if p.cgroups.parent != "" {
		linux.CgroupsPath = filepath.Join(p.cgroups.parent, p.name)
		linux.Resources = resources(p)
	}
	if pids := uint64(p.Limits.Pids); pids > 0 && p.nproc && !p.cgroups.pids {
		limit := specs.POSIXRlimit{Type: "RLIMIT_NPROC", Soft: pids, Hard: pids}
		config.Process.Rlimits = append(config.Process.Rlimits, limit)
	}
	return config
}

// environment merges the image's variables with ours; the last of a name wins.
func environment(image []string, spec backend.Spec) []string {
	_, scratch := spec.Scratch()
	return environ.Merge([]string{"PATH=" + interior.Path}, image, scratch, spec.Env)
}

// mounts lists everything that the runtime mounts, parents first.
func mounts(p plan) []specs.Mount {
	special := func(target, kind string, options ...string) specs.Mount {
		return specs.Mount{Destination: target, Type: kind, Source: kind, Options: append(options, "nosuid")}
	}
	dev := "ro"
	if p.gvisor {
		dev = "rw" // or gVisor refuses writes to /dev/null
	}
	list := []specs.Mount{
		special("/proc", "proc", "nodev", "noexec"),
		special("/dev", "tmpfs", "mode=755", "size=64k", "noexec", dev),
		special("/dev/pts", "devpts", slices.Concat(terminalOptions, []string{"noexec"})...),
		special("/sys", "sysfs", "ro", "nodev", "noexec"),
	}
	binds := slices.Clone(p.binds)
	switch c := p.cgroups; {
	case c.parent == "" || p.gvisor:
	case c.v2:
		list = append(list, special(cgroupMount, "cgroup", "ro", "nodev", "noexec"))
	default:
		// Asked for a "cgroup" mount, runc would show every hierarchy, on a writable tmpfs.
		list = append(list, special(cgroupMount, "tmpfs", "mode=755", "size=4k", "ro", "nodev", "noexec"))
		for _, controller := range c.controllers() {
			own := c.file(p.name, controller, "", "")
			binds = append(binds, bind{source: own, target: cgroupMount + "/" + controller, noexec: true})
		}
	}
	scratch, _ := p.Scratch()
	for _, dir := range scratch {
		list = append(list, special(dir, "tmpfs", "mode=1777", "exec", "nodev"))
	}
	for _, b := range binds {
		options := []string{"bind", "rprivate", "nosuid", "nodev", "ro"}
		if b.recursive {
			options[0] = "rbind"
		}
		if b.writable {
			options[4] = "rw"
		}
		if b.noexec {
			options = append(options, "noexec")
		}
		if b.submounts {
			options = append(options, "rro")
		}
		list = append(list, specs.Mount{Destination: b.target, Type: "bind", Source: b.source, Options: options})
	}
	slices.SortStableFunc(list, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	return list
}

func resources(p plan) *specs.LinuxResources {
	r := &specs.LinuxResources{}
	if !p.rootless {
		r.Devices = []specs.LinuxDeviceCgroup{{Access: "rwm"}} // runtimes add /dev/null and its like
	}
	if limit := p.Limits.Memory; limit > 0 && p.cgroups.memory {
		r.Memory = &specs.LinuxMemory{Limit: &limit}
		if p.cgroups.swap {
			r.Memory.Swap = &limit // the two together
		}
	}
	if p.Limits.CPUs > 0 && p.cgroups.cpu {
		r.CPU = &specs.LinuxCPU{Quota: new(cgroup.Quota(p.Limits.CPUs)), Period: new(uint64(cgroup.Period))}
	}
	if p.Limits.Pids > 0 && p.cgroups.pids {
		r.Pids = &specs.LinuxPids{Limit: new(int64(p.Limits.Pids))}
	}
	return r
}

// addSeccomp gives config Docker's default profile, which depends on the kernel
// and the architecture.
func addSeccomp(config *specs.Spec, gvisor bool) error {
	profile, err := seccomp.GetDefaultProfile(config)
	if err != nil {
		return err
	}
	// With the 32-bit ABIs left out, every call through them is refused, and
	// the runtime has a third as much to compile.
	profile.Architectures = profile.Architectures[:min(1, len(profile.Architectures))]
	if gvisor {
		// gVisor turns every refusal into EPERM, and glibc falls back from clone3
		// to clone only on ENOSYS, so no thread could start.
		for i, call := range profile.Syscalls {
			if slices.Equal(call.Names, []string{"clone3"}) {
				profile.Syscalls[i] = specs.LinuxSyscall{Names: call.Names, Action: specs.ActAllow}
			}
		}
		// gVisor's name for pselect6.
		pselect := specs.LinuxSyscall{Names: []string{"pselect"}, Action: specs.ActAllow}
		profile.Syscalls = append(profile.Syscalls, pselect)
	}
	config.Linux.Seccomp = profile
	return nil
}
