package stage

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

const cgroups = "/sys/fs/cgroup"

// An Interior is what a backend gives each of its ordinary sandboxes anew, and so what each fork of a template must
// make. The host describes it, and the template's guest turns it into steps, by what it finds inside.
type Interior struct {
	// Scratch maps each scratch folder to the options of its tmpfs.
	Scratch map[string]string
	// Kept are the mounts and links of the system that lie in a scratch folder, such as an interpreter in /tmp.
	Kept []string
	// Mounts wait in the template at their Source. Each is put at its Path with all that is below it.
	Mounts []Step
	// Cgroups show a fork its own cgroup.
	Cgroups []Step
	// Terminals are the options of /dev/pts.
	Terminals string
	// Masked and ReadOnly are paths in /proc, which need not exist. Mask is the file that covers a masked one.
	Masked, ReadOnly []string
	Mask             string
	// Processes is the value for RLIMIT_NPROC, where that stands in for a cgroup, or else 0.
	Processes int
	// Landlock makes a ruleset, unless it is empty.
	Landlock []Step
}

// Encode returns the Interior as [DecodeInterior] reads it.
func (in Interior) Encode() ([]byte, error) { return cbor.Marshal(in) }

// DecodeInterior takes paths that are not UTF-8 too.
func DecodeInterior(data []byte) (in Interior, err error) {
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err == nil {
		err = mode.Unmarshal(data, &in)
	}
	return in, err
}

// newUserNamespace moves to one, and to the other namespaces given, and keeps the same ids there.
func newUserNamespace(others uint64) []Step {
	return []Step{
		{Op: Unshare, N: unix.CLONE_NEWUSER | others},
		{Op: Write, Path: "/proc/self/setgroups", Data: "deny"},
		{Op: Write, Path: "/proc/self/uid_map", Data: fmt.Sprint(os.Getuid(), os.Getuid(), 1)},
		{Op: Write, Path: "/proc/self/gid_map", Data: fmt.Sprint(os.Getgid(), os.Getgid(), 1)},
	}
}

func newMount(kind, path, options string, flags uint64) Step {
	return Step{Op: Mount, Source: kind, Path: path, Data: options, N: unix.MS_NOSUID | flags}
}

// shared returns the steps that are made once for all forks. They also cover the template's own cgroup.
func (in Interior) shared() []Step {
	steps := []Step{newMount("tmpfs", cgroups, "mode=755", unix.MS_NODEV|unix.MS_NOEXEC)}
	for _, mount := range in.Cgroups {
		steps = append(steps, Step{Op: Mkdir, Path: mount.Path, N: 0o755})
	}
	return append(steps, Step{Op: Seal, Path: cgroups})
}

// own returns the steps that each fork makes, once it is in its cgroup.
func (in Interior) own() []Step {
	const namespaces = filter.Namespaces &^ (unix.CLONE_NEWUSER | unix.CLONE_NEWPID)
	// These namespaces belong to the user namespace that the fork then leaves, so no program can have power over them.
	return slices.Concat([]Step{{Op: Unshare, N: namespaces}, {Op: Loopback}},
		in.kernelMounts(), in.Cgroups, in.fileMounts(), newUserNamespace(0), in.Landlock)
}

func (in Interior) kernelMounts() []Step {
	steps := []Step{
		newMount("devpts", "/dev/pts", in.Terminals, unix.MS_NOEXEC),
		newMount("proc", "/proc", "", unix.MS_NODEV|unix.MS_NOEXEC),
		{Op: Write, Path: "/proc/sys/" + strings.ReplaceAll(interior.LowPorts, ".", "/"), Data: "0"},
	}
	for _, path := range in.ReadOnly {
		if _, err := os.Stat(path); err == nil {
			steps = append(steps, Step{Op: Cover, Path: path, Source: path})
		}
	}
	for _, path := range in.Masked {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			steps = append(steps, newMount("tmpfs", path, "mode=0111", unix.MS_NODEV))
		} else if err == nil {
			steps = append(steps, Step{Op: Cover, Path: path, Source: in.Mask})
		}
	}
	return append(steps, Step{Op: Seal, Path: "/proc", N: unix.AT_RECURSIVE}, Step{Op: Unseal, Path: "/proc"})
}

func (in Interior) fileMounts() []Step {
	// The copies are taken before scratch space covers the originals.
	var copies, scratch, placed, links []Step
	for _, path := range slices.Sorted(maps.Keys(in.Scratch)) {
		real, _ := filepath.EvalSymlinks(path) // An image may have a link there.
		scratch = append(scratch, newMount("tmpfs", real, in.Scratch[path], unix.MS_NODEV))
	}
	var mounts []Step
	for _, path := range in.Kept {
		if target, err := os.Readlink(path); err == nil {
			links = append(links, in.makeFolder(filepath.Dir(path))...)
			links = append(links, Step{Op: Link, Path: path, Data: target})
		} else {
			mounts = append(mounts, Step{Source: path, Path: path})
		}
	}
	for _, m := range append(mounts, in.Mounts...) {
		copies = append(copies, Step{Op: Lift, Source: m.Source})
		if info, err := os.Stat(m.Source); err != nil || info.IsDir() {
			placed = append(placed, in.makeFolder(m.Path)...)
		} else {
			placed = append(append(placed, in.makeFolder(filepath.Dir(m.Path))...), Step{Op: Create, Path: m.Path})
		}
		placed = append(placed, Step{Op: Place, Path: m.Path})
	}
	return slices.Concat(copies, scratch, placed, links)
}

// makeFolder makes one to mount on or below. Only those in scratch space are ever missing.
func (in Interior) makeFolder(path string) []Step {
	for folder := range in.Scratch {
		if path != folder && hostpath.Within(folder, path) {
			return append(in.makeFolder(filepath.Dir(path)), Step{Op: Mkdir, Path: path, N: 0o555})
		}
	}
	return nil
}
