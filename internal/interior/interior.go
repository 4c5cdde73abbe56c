// Package interior describes the inside of a sandbox, which is the same on every
// backend: its private folders, its /etc, and the variables that instruct the guest.
package interior

import (
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
)

// Home is the sandbox's HOME. It is outside /home so that no workspace is in it.
const Home = "/glovebox/home"

// Path is the PATH of a sandbox whose image sets none.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ModulePrefix begins the name of each variable that holds the source of one of the guest's modules.
const ModulePrefix = "GLOVEBOX_GUEST_GB_"

// IsModule reports whether a NAME=value pair holds a module that a backend may move to the file of CompiledEnv.
// The one that loads the others has to stay, since the guest starts new interpreters with it.
func IsModule(entry string) bool {
	return strings.HasPrefix(entry, ModulePrefix) && !strings.HasPrefix(entry, ModulePrefix+"BOOT=")
}

// Variables by which a backend instructs the guest.
const (
	// SealEnv, set to 1, makes the guest close IP sockets with a seccomp filter
	// before anything else runs. It exits if it cannot.
	SealEnv = "GLOVEBOX_SEAL"
	// CountersEnv lists, with colons between, the cgroup files that count memory
	// kills and refused forks, when they are not at /sys/fs/cgroup.
	CountersEnv = "GLOVEBOX_COUNTERS"
	// MountsEnv lists every folder at or below which a mount is expected, for an engine that may add its own.
	// The paths have spaces between them, and are escaped as in /proc/self/mountinfo.
	MountsEnv = "GLOVEBOX_GUEST_MOUNTS"
	// TerminalEnv offers a terminal to a guest that cannot open one: the
	// number of its master's descriptor, a space, and the path of its other end.
	TerminalEnv = "GLOVEBOX_GUEST_TERMINAL"
	// TemplateEnv holds Python source that a guest runs once it has loaded all that does not depend on the call.
	// The source returns many times, each in a new sandbox, where the guest goes on as if it had just started.
	TemplateEnv = "GLOVEBOX_GUEST_TEMPLATE"
	// CompiledEnv names a file that takes the place of the modules' variables. It holds two objects in Python's marshal
	// format: an interpreter's cache tag with the marshalled code of each variable, and then the source of each.
	CompiledEnv = "GLOVEBOX_GUEST_COMPILED"
)

// Scratch returns the folders that need a private tmpfs, and the variables
// that point to them. A folder that is itself mounted is left to its mount.
func Scratch(spec backend.Spec) (dirs, env []string) {
	env = []string{"HOME=" + Home}
	for _, dir := range []string{Home, "/tmp", "/dev/shm"} {
		if !slices.ContainsFunc(spec.Mounts, func(m backend.Mount) bool { return m.Path == dir }) {
			dirs = append(dirs, dir)
		} else if dir == "/tmp" {
			env = append(env, "TMPDIR="+Home)
		}
	}
	return dirs, env
}
