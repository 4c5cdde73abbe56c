package containers

import (
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

const (
	// label marks our containers, so that listing them is cheap.
	label = "sh.glovebox.sandbox"
	// cpuPeriod is the scheduler's accounting period in microseconds.
	cpuPeriod = 100_000
)

// Settings are what varies between our containers. Every one also has a
// read-only root, no capabilities and no network, keeps no log, and is removed
// when it ends.
type Settings struct {
	Name    string
	Image   string
	Runtime string
	Argv    []string
	Env     []string // complete, with each name once
	User    string   // uid:gid
	Groups  []string // supplementary ones, by number
	Binds   []Bind
	Tmpfs   []Tmpfs
	// AskForFilter asks Docker for its built-in seccomp profile, whatever its default is.
	AskForFilter bool

	// Limits; zero means none.
	Memory int64
	NoSwap bool
	CPUs   float64
	Pids   int64
}

// A Bind shows a path of the engine's host in the container.
type Bind struct {
	Source, Target string
	ReadOnly       bool
	// Shallow leaves out whatever is mounted below Source.
	Shallow bool
}

// A Tmpfs is an empty filesystem in memory. It belongs to the container's user:
// older versions of runc give it the mode of the folder that it covers, and
// what is mounted below must stay within reach.
type Tmpfs struct {
	Target  string
	Options []string
}

// quota returns the CPU limit in microseconds a period, of which the kernel
// takes no fewer than 1000.
func (s Settings) quota() int64 { return max(1000, int64(s.CPUs*cpuPeriod)) }

func (s Settings) docker() container.CreateRequest {
	host := &container.HostConfig{
		AutoRemove:     true,
		CapDrop:        []string{"ALL"},
		CgroupnsMode:   container.CgroupnsModePrivate,
		GroupAdd:       s.Groups,
		Init:           new(false),
		IpcMode:        container.IPCModePrivate,
		LogConfig:      container.LogConfig{Type: "none"},
		NetworkMode:    "none",
		ReadonlyRootfs: true,
		Runtime:        s.Runtime,
		SecurityOpt:    []string{"no-new-privileges"},
		Sysctls:        map[string]string{interior.LowPorts: "0"},
		Tmpfs:          map[string]string{},
	}
	if s.AskForFilter {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=builtin")
	}
	for _, b := range s.Binds {
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: b.Source, Target: b.Target, ReadOnly: b.ReadOnly,
			BindOptions: &mount.BindOptions{NonRecursive: b.Shallow, ReadOnlyForceRecursive: b.ReadOnly && !b.Shallow},
		})
	}
	uid, gid, _ := strings.Cut(s.User, ":")
	for _, t := range s.Tmpfs {
		host.Tmpfs[t.Target] = strings.Join(append([]string{"uid=" + uid, "gid=" + gid}, t.Options...), ",")
	}
	host.Memory = s.Memory
	if s.NoSwap {
		host.MemorySwap = s.Memory // the total of memory and swap
	}
	if s.CPUs > 0 {
		host.CPUPeriod, host.CPUQuota = cpuPeriod, s.quota()
	}
	if s.Pids > 0 {
		host.PidsLimit = &s.Pids
	}
	return container.CreateRequest{HostConfig: host, Config: &container.Config{
		Image:      s.Image,
		Entrypoint: s.Argv, // which also drops the image's CMD
		Env:        s.Env,
		User:       s.User,
		WorkingDir: "/",
		Hostname:   interior.Hostname,
		Labels:     map[string]string{label: "1"},
		StopSignal: "SIGKILL",
		// Stdin closes when we detach, which is how a sandbox learns of our death.
		OpenStdin: true, StdinOnce: true,
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		// This skips the engine's network set-up, half of its start time.
		NetworkDisabled: true,
	}}
}

// podman returns a request for Podman's own API. Its imitation of Docker's
// splits paths at commas and colons, and cannot decline the host's proxy
// variables, the image's volumes or a writable /run.
func (s Settings) podman() map[string]any {
	var mounts []specs.Mount
	for _, b := range s.Binds {
		options := []string{"rbind", "rw"}
		if b.ReadOnly {
			options = []string{"bind", "ro"}
		}
		source := b.Source
		if len(source) > 1 && source[1] == ':' { // where Podman's machine has Windows' drives
			source = "/mnt" + hostpath.FromDrive(source)
		}
		mounts = append(mounts, specs.Mount{Type: "bind", Source: source, Destination: b.Target, Options: options})
	}
	for _, t := range s.Tmpfs {
		// By default Podman copies in what the tmpfs is there to cover. U sets the owner.
		options := append([]string{"notmpcopyup", "U"}, t.Options...)
		mounts = append(mounts, specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: t.Target, Options: options})
	}
	env := map[string]string{}
	for _, entry := range s.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	var limits specs.LinuxResources
	if s.Memory > 0 {
		limits.Memory = &specs.LinuxMemory{Limit: &s.Memory}
		if s.NoSwap {
			limits.Memory.Swap = &s.Memory
		}
	}
	if s.CPUs > 0 {
		limits.CPU = &specs.LinuxCPU{Period: new(uint64(cpuPeriod)), Quota: new(s.quota())}
	}
	if s.Pids > 0 {
		limits.Pids = &specs.LinuxPids{Limit: &s.Pids}
	}
	private := map[string]string{"nsmode": "private"}
	request := map[string]any{
		"name": s.Name, "image": s.Image, "oci_runtime": s.Runtime, "labels": map[string]string{label: "1"},
		"entrypoint": s.Argv, "user": s.User, "groups": s.Groups, "work_dir": "/", "hostname": interior.Hostname,
		"env": env, "unsetenvall": true, "env_host": false, "httpproxy": false,
		"mounts": mounts, "read_only_filesystem": true, "read_write_tmpfs": false, "image_volume_mode": "ignore",
		"use_image_hosts": true, "use_image_resolve_conf": true, "manage_password": false,
		"cap_drop": []string{"ALL"}, "no_new_privileges": true,
		"netns": map[string]string{"nsmode": "none"}, "userns": map[string]string{"nsmode": "host"},
		"sysctl": map[string]string{interior.LowPorts: "0"},
		"pidns":  private, "ipcns": private, "utsns": private, "cgroupns": private,
		"stdin": true, "remove": true, "stop_signal": 9, "stop_timeout": 0,
		"init": false, "systemd": "false", "sdnotifyMode": "ignore",
		"healthconfig":      map[string]any{"Test": []string{"NONE"}},
		"log_configuration": map[string]string{"driver": "none"},
	}
	if s.Memory > 0 || s.CPUs > 0 || s.Pids > 0 {
		request["resource_limits"] = limits
	}
	return request
}
