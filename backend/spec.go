package backend

import (
	"cmp"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A Spec describes a sandbox. Equal Specs make interchangeable sandboxes.
type Spec struct {
	// Image names the root filesystem; empty means the backend's default.
	// A backend that runs the host's Python ignores it.
	Image string
	// Argv is the command. If it is empty, that is glovebox's guest, which the backend
	// supplies. Argv[0] is looked up in the sandbox's PATH; on a backend that runs
	// the host's Python, "python3" means that interpreter.
	Argv []string
	// Env holds NAME=value pairs, which override the image's own. The backend
	// adds HOME and PATH, and nothing from the host's environment.
	Env []string
	// Mounts is sorted so that a folder comes before everything in it.
	Mounts []Mount
	// Workspace is a folder that earlier programs may have written to, whether
	// or not this sandbox mounts it. A backend runs nothing from it on the host.
	Workspace string
	// Home, if it is set, is a folder of the host that is HOME, in place of an empty one.
	// It has no symbolic links, and belongs to UID. A [Template] never reads it.
	Home string
	// UID and GID are the host's ids for the process: files that it creates
	// belong to them. They differ from the caller's only if the caller is root.
	UID, GID int
	Limits   Limits
	// Links give what is mounted the other names by which it was granted.
	Links []Link
	// Forkable says that the command knows how to be a [Template], as the guest does.
	// Any other would run as one with less confinement than a sandbox has.
	Forkable bool
	// Spare says that no call is waiting for the sandbox. Only a [Pool] sets it.
	Spare bool
}

// clone returns a Spec that later changes to spec's slices do not reach.
func (spec Spec) clone() Spec {
	spec.Argv, spec.Env = slices.Clone(spec.Argv), slices.Clone(spec.Env)
	spec.Mounts, spec.Links = slices.Clone(spec.Mounts), slices.Clone(spec.Links)
	return spec
}

// equal reports whether two Specs make interchangeable sandboxes.
func (spec Spec) equal(other Spec) bool {
	return spec.Image == other.Image && spec.Workspace == other.Workspace && spec.Home == other.Home &&
		spec.UID == other.UID && spec.GID == other.GID &&
		spec.Limits == other.Limits && spec.Forkable == other.Forkable && spec.Spare == other.Spare &&
		slices.Equal(spec.Mounts, other.Mounts) && slices.Equal(spec.Links, other.Links) &&
		slices.Equal(spec.Argv, other.Argv) && slices.Equal(spec.Env, other.Env)
}

// A Link makes Path another name for Target in the sandbox, as a symbolic link
// does on the host. It grants nothing: below Path, a program meets the same
// files with the same access as below Target.
//
// A backend makes a symbolic link if it can, and otherwise repeats Target's
// mounts at Path. It ignores a Link whose Path lies in a mount, where the
// host's own link shows, or would cover a mount or a part of the system.
type Link struct {
	// Path is absolute and clean, and does not lie below another Link's.
	Path string
	// Target is absolute and has no symbolic links. It is a mount, lies in one,
	// or is a folder above some.
	Target string
}

// A Mount shows a file or folder of the host at the same path in the sandbox.
// On Windows, C:\work appears at /c/work.
type Mount struct {
	// Path is absolute, exists and has no symbolic links. It may hold any
	// character that a file name can.
	Path   string
	Access Access
	// StandIn, if it is set, is a regular file of the host that is shown in place of the
	// one at Path. Such a mount is ReadOnly, lies in another, and needs [Guarantees].Mounts.
	StandIn string
}

// Source returns the host's file or folder that the mount shows.
func (m Mount) Source() string { return cmp.Or(m.StandIn, m.Path) }

// Access is what a sandbox may do with a mount.
type Access int

// The kinds of access.
const (
	ReadOnly Access = iota
	ReadWrite
	// Hidden covers a path inside another mount with something empty that
	// cannot be read, changed or removed. Mounts below it are still reachable.
	Hidden
)

// Limits bounds a whole sandbox. Zero means no limit.
//
// A backend that enforces Memory or Pids with a cgroup shows that cgroup
// read-only at /sys/fs/cgroup, where the guest reads which limit was hit.
type Limits struct {
	// Memory is in bytes. It includes /tmp, HOME and /dev/shm, and no swap is
	// allowed beyond it.
	Memory int64
	// CPUs is the share of processor time, in cores.
	CPUs float64
	// Pids counts processes and threads.
	Pids int
}

// Scratch returns the folders that need a private tmpfs, and the variables
// that point to them. A folder that is itself mounted is left to its mount.
func (spec Spec) Scratch() (dirs, env []string) {
	env = []string{"HOME=" + interior.Home}
	for _, dir := range interior.ScratchFolders() {
		if dir == interior.Home && spec.Home != "" {
			continue
		}
		if !slices.ContainsFunc(spec.Mounts, func(m Mount) bool { return m.Path == dir }) {
			dirs = append(dirs, dir)
		} else if dir == "/tmp" {
			env = append(env, "TMPDIR="+interior.Home)
		}
	}
	return dirs, env
}
