// Package interior describes the inside of a sandbox, which is the same on every
// backend: its private folders and its /etc.
package interior

import "strings"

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
