package oci

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroups says where this process can make a cgroup, and what that can limit.
type cgroups struct {
	mount  string
	parent string // below mount, or below each hierarchy on v1; empty if there is none
	v2     bool
	hybrid bool // v1, with v2 mounted beside it

	memory, cpu, pids bool
	swap              bool // the memory controller can be told about swap
}

func findCgroups(mount string, rootless bool) cgroups {
	c := cgroups{mount: mount, v2: exists(mount, "cgroup.controllers")}
	c.hybrid = exists(mount, "unified", "cgroup.procs")
	switch {
	case c.v2:
		c.findV2(rootless, ownCgroup(""))
	case !rootless: // v1 cannot be delegated safely
		c.swap = exists(mount, "memory", "memory.memsw.limit_in_bytes")
		c.memory = writable(mount, "memory") && (c.swap || !cgroup.HostSwaps())
		c.cpu = writable(mount, "cpu") && exists(mount, "cpu", "cpu.cfs_quota_us")
		c.pids = writable(mount, "pids")
		if c.memory || c.cpu || c.pids {
			c.parent = "/"
		}
	}
	return c
}

// findV2 picks the parent. Failing our own cgroup, that is the top for root; a
// user may move a process only within what was delegated, so looks one step up.
func (c *cgroups) findV2(rootless bool, own string) {
	fallback := c.mount
	if own == "" || !hostpath.Within(c.mount, own) {
		own = ""
	} else if rootless && own != c.mount {
		fallback = filepath.Dir(own)
	}
	dir, offered := cgroup.Place(own, fallback)
	if dir == "" {
		return
	}
	c.parent, c.swap = filepath.Join("/", strings.TrimPrefix(dir, c.mount)), true
	c.memory = slices.Contains(offered, "memory")
	c.cpu = slices.Contains(offered, "cpu")
	c.pids = slices.Contains(offered, "pids")
}

// ownCgroup returns our folder in a v1 controller's hierarchy, or for "" in v2's.
func ownCgroup(controller string) string {
	dir, _ := cgroup.Own(readText("/proc/self/cgroup"), readText("/proc/self/mountinfo"), controller)
	return dir
}

// prime moves this process to the cgroup that it is already in. After a quiet
// spell, the first move on a machine waits out an RCU grace period, 10 ms or
// more. This way the wait passes while the runtime loads, not when it moves its child.
func (c cgroups) prime() {
	if c.v2 || !c.pids {
		return
	}
	own, self := ownCgroup("pids"), strconv.Itoa(os.Getpid())
	if own != "" && slices.Contains(strings.Fields(readText(own, "cgroup.procs")), self) {
		_ = cgroup.Write(own, "cgroup.procs", self)
	}
}

func (c cgroups) controllers() (names []string) {
	for name, usable := range map[string]bool{"cpu": c.cpu, "memory": c.memory, "pids": c.pids} {
		if usable {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// file returns the path of a controller's file in the cgroup called name.
func (c cgroups) file(name, controller, v1, v2 string) string {
	if c.v2 {
		return filepath.Join(c.mount, c.parent, name, v2)
	}
	return filepath.Join(c.mount, controller, c.parent, name, v1)
}

// confirm drops each controller whose limit the runtime accepted but did not set.
func (c cgroups) confirm(name string, limits backend.Limits) cgroups {
	atMost := func(file string, limit int64) bool {
		first, _, _ := strings.Cut(readText(file), " ")
		value, err := strconv.ParseInt(first, 10, 64)
		return err == nil && value >= 0 && value <= limit
	}
	if c.memory && limits.Memory > 0 {
		swap := limits.Memory // v1 counts memory and swap together
		if c.v2 {
			swap = 0
		}
		swapHeld := atMost(c.file(name, "memory", "memory.memsw.limit_in_bytes", "memory.swap.max"), swap)
		c.memory = atMost(c.file(name, "memory", "memory.limit_in_bytes", "memory.max"), limits.Memory) &&
			(swapHeld || !cgroup.HostSwaps())
	}
	if c.cpu && limits.CPUs > 0 {
		held := !c.v2 || cgroup.HoldCPU(c.file(name, "cpu", "", "")) == nil
		c.cpu = held && atMost(c.file(name, "cpu", "cpu.cfs_quota_us", "cpu.max"), cgroup.Quota(limits.CPUs))
	}
	if c.pids && limits.Pids > 0 {
		c.pids = atMost(c.file(name, "pids", "pids.max", "pids.max"), int64(limits.Pids))
	}
	return c
}

// memoryKilled reports whether the memory limit has killed anything in the cgroup.
func (c cgroups) memoryKilled(name string) bool {
	return c.parent != "" && cgroup.MemoryKilled(c.file(name, "memory", "memory.oom_control", "memory.events"))
}

// dirs returns every folder that a runtime may make for the cgroup called name.
func (c cgroups) dirs(name string) []string {
	if c.parent == "" {
		return nil
	} else if c.v2 {
		return []string{filepath.Join(c.mount, c.parent, name)}
	}
	var dirs []string
	hierarchies, _ := os.ReadDir(c.mount)
	for _, hierarchy := range hierarchies {
		if hierarchy.IsDir() {
			dirs = append(dirs, filepath.Join(c.mount, hierarchy.Name(), c.parent, name))
		}
	}
	return dirs
}

func exists(path ...string) bool { return unix.Access(filepath.Join(path...), unix.F_OK) == nil }

func writable(path ...string) bool { return unix.Access(filepath.Join(path...), unix.W_OK) == nil }

func readText(path ...string) string { return cgroup.Read(path...) }
