// Package interior describes the inside of a sandbox, which is the same on every
// backend: its private folders and its /etc.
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

// ScratchFolders returns the folders that a sandbox has to itself.
func ScratchFolders() []string { return []string{Home, "/tmp", "/dev/shm"} }

// EscapeMount spells a path as /proc/self/mountinfo does.
func EscapeMount(path string) string {
	return strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`, "\n", `\012`).Replace(path)
}

// Scratch returns the folders that need a private tmpfs, and the variables
// that point to them. A folder that is itself mounted is left to its mount.
func Scratch(spec backend.Spec) (dirs, env []string) {
	env = []string{"HOME=" + Home}
	for _, dir := range ScratchFolders() {
		if dir == Home && spec.Home != "" {
			continue
		}
		if !slices.ContainsFunc(spec.Mounts, func(m backend.Mount) bool { return m.Path == dir }) {
			dirs = append(dirs, dir)
		} else if dir == "/tmp" {
			env = append(env, "TMPDIR="+Home)
		}
	}
	return dirs, env
}
