package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// Fix tells a user who is not root how to get cgroups.
const Fix = "on cgroup v2, start glovebox with `systemd-run --user --scope -p Delegate=yes` " +
	"(SSH and console logins have no cgroups otherwise), or as the only process of a service with Delegate=yes"

// leaf is where glovebox moves to, so that its own cgroup can hold sandboxes.
const leaf = "glovebox.self"

var (
	used    = []string{"cpu", "memory", "pids"}
	placing sync.Mutex // each backend asks, and only the first may move
)

// Place returns the v2 cgroup in which to make sandboxes' cgroups, and the
// controllers that they will have; or nothing. own is the cgroup we are in.
//
// It prefers own, where the limits and the end of our unit cover sandboxes too.
// But systemd expects to be able to start processes in a unit that it has not
// delegated, and stops one in which memory runs out, so there fallback comes first.
func Place(own, fallback string) (dir string, controllers []string) {
	placing.Lock()
	defer placing.Unlock()
	switch {
	case filepath.Base(own) == leaf:
		dir = filepath.Dir(own)
	case own != "" && (delegated(own) || !usable(fallback)) && vacate(own):
		dir = own
	default:
		dir = fallback
	}
	if !usable(dir) {
		return "", nil
	}
	return dir, enable(dir)
}

// delegated looks for systemd's mark. Older versions, and older user managers, set none.
func delegated(dir string) bool {
	value := make([]byte, 1)
	_, err := unix.Getxattr(dir, "user.delegate", value)
	return err == nil && value[0] == '1'
}

// usable reports whether we can have dir pass controllers on. Only the real
// root, which has no type, can do that while it has processes.
func usable(dir string) bool {
	return dir != "" && Writable(dir) && (Read(dir, "cgroup.type") == "" || Read(dir, "cgroup.procs") == "")
}

// vacate moves this process from dir to a leaf below it, if it is alone there.
func vacate(dir string) bool {
	self, below := strconv.Itoa(os.Getpid()), filepath.Join(dir, leaf)
	if !Writable(dir) {
		return false
	} else if Read(below, "cgroup.procs") == self {
		return true // another backend has just done it
	} else if Read(dir, "cgroup.procs") != self {
		return false
	}
	_ = os.Mkdir(below, 0o755) // an earlier glovebox may have left it
	return Write(below, "cgroup.procs", self) == nil
}

// enable has dir pass on every controller that it can, and returns those.
func enable(dir string) []string {
	passed := func() []string {
		all := strings.Fields(Read(dir, "cgroup.subtree_control"))
		return slices.DeleteFunc(all, func(c string) bool { return !slices.Contains(used, c) })
	}
	have := passed()
	if len(have) == len(used) {
		return have
	}
	// systemd passes a controller down only as far as a unit needs it.
	if above := filepath.Dir(dir); usable(above) {
		enable(above)
	}
	for _, controller := range strings.Fields(Read(dir, "cgroup.controllers")) {
		if slices.Contains(used, controller) && !slices.Contains(have, controller) {
			_ = Write(dir, "cgroup.subtree_control", "+"+controller) // singly, since one may be refused
		}
	}
	return passed()
}

// HoldCPU gives a sandbox's v2 cgroup the cpu controller for as long as it
// exists. On a reload systemd takes from a slice each controller that no unit
// asked for, and the limit with it; the kernel refuses that while a child passes
// the controller on. Unlike memory, cpu can be passed on by a cgroup with processes.
func HoldCPU(dir string) error {
	enable(filepath.Dir(dir))
	return Write(dir, "cgroup.subtree_control", "+cpu")
}

// Own returns this process's folder for a v1 controller, or for v2 if the
// controller is empty, and the mount point that it is under. It is given the
// texts of /proc/self/cgroup and /proc/self/mountinfo.
func Own(membership, mountinfo, controller string) (dir, top string) {
	listed := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var path string
	for line := range strings.Lines(membership) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 && listed(fields[1]) {
			path = fields[2]
		}
	}
	if path == "" || strings.HasPrefix(path, "/..") {
		return "", ""
	}
	for line := range strings.Lines(mountinfo) {
		before, after, found := strings.Cut(line, " - cgroup")
		if !found || strings.HasPrefix(after, "2") != (controller == "") {
			continue
		}
		mount, options := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(options) == 0 || controller != "" && !listed(options[len(options)-1]) {
			continue
		}
		if root := mount[3]; hostpath.Within(root, path) {
			return filepath.Join(mount[4], strings.TrimPrefix(path, root)), mount[4]
		}
	}
	return "", ""
}
