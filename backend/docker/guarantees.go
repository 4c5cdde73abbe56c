package docker

import (
	"errors"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// usable refuses an engine that cannot give what every sandbox must have.
func usable(f containers.Facts) error {
	switch {
	case f.Remapped:
		return errors.New("it remaps users (userns-remap), so a sandbox could not use your files as you; " +
			"use rootless Docker or Podman, or take userns-remap out of daemon.json")
	case f.Snap:
		return errors.New("it is Docker's snap, whose AppArmor profile lets no program start under " +
			"no-new-privileges, which every sandbox has; install Docker from apt (docker.io or docker-ce), or Podman")
	case !f.Seccomp && !f.GVisor:
		return errors.New("it runs containers with no seccomp filter; " +
			"take the \"unconfined\" seccomp profile out of its config, " +
			"or use an engine and a kernel built with seccomp")
	}
	return nil
}

// withoutDroppedLimits takes from the facts each limit that the engine dropped with a warning.
// Warnings are prose, and the only sign that it did.
func withoutDroppedLimits(f containers.Facts, warnings []string) containers.Facts {
	for _, warning := range warnings {
		says := func(words string) bool { return strings.Contains(strings.ToLower(warning), words) }
		switch {
		case says("swap"):
			f.Swap = false
		case says("memory"):
			f.Memory = false
		case says("pids"):
			f.Pids = false
		case says("cpu"):
			f.CPUs = false
		case says("limit") || says("cgroup"):
			f.Memory, f.CPUs, f.Pids = false, false, false
		}
	}
	return f
}

// describe says what sandboxes get. A swap limit is not needed where there is no swap.
func describe(f containers.Facts, swapless bool) backend.Info {
	f.Swap = f.Swap || swapless
	info := backend.Info{
		Name:   "docker",
		Detail: inert.Line(f.Product + ", " + f.Runtime),
		Guarantees: backend.Guarantees{
			Files: true, Mounts: true, Network: true, Loopback: true, Processes: true,
			Memory: f.Memory && f.Swap, CPUs: f.CPUs, Pids: f.Pids && !f.GVisor, Changes: !f.GVisor,
		},
	}
	advise := func(sentence string) { info.Advice = append(info.Advice, sentence) }
	fix := "enable those cgroup controllers in its kernel."
	if f.Rootless {
		info.Detail += ", rootless"
		fix = "a rootless engine needs cgroup v2, " +
			"with those controllers delegated by systemd (Delegate=cpu memory pids)."
	}
	var missing []string
	for i, held := range []bool{f.Memory, f.CPUs, f.Pids} {
		if !held {
			missing = append(missing, []string{"memory", "CPUs", "pids"}[i])
		}
	}
	if len(missing) > 0 {
		advise("The engine cannot limit " + strings.Join(missing, ", ") + ": " + fix)
	}
	if f.Memory && !f.Swap {
		advise("The engine cannot limit swap, so a program can outgrow its memory limit: " +
			"boot its kernel with swapaccount=1.")
	}
	if f.GVisor {
		advise("gVisor's processes are not the host's, so the pids limit cannot count them: " +
			"rely on the memory limit, or use runc.")
	}
	if f.SELinux {
		advise("SELinux keeps containers from files that are not labelled for them, and glovebox relabels nothing: " +
			"run `chcon -R -t container_file_t` on the workspace and on glovebox's state folder, " +
			"or turn labels off in the engine (label = false in Podman's containers.conf).")
	}
	return info
}
