// Package cgroup finds where Linux's control groups can be made, on v1 or v2, and makes, reads and removes them.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// The controllers that are used.
const (
	Memory = "memory"
	CPU    = "cpu"
	Pids   = "pids"
)

// A Group maps each controller to its folder. On v2 they share one.
type Group struct {
	V2   bool
	Dirs map[string]string
}

// Folders lists the group's folders, each once.
func (g Group) Folders() []string {
	var dirs []string
	for _, controller := range []string{CPU, Memory, Pids} {
		if dir := g.Dirs[controller]; dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Controllers lists those of g's that limits have a use for.
func (g Group) Controllers(limits backend.Limits) []string {
	asked := map[string]bool{CPU: limits.CPUs > 0, Memory: limits.Memory > 0, Pids: limits.Pids > 0}
	return slices.DeleteFunc([]string{CPU, Memory, Pids}, func(c string) bool { return !asked[c] || g.Dirs[c] == "" })
}

// Make creates a group below g. A limit that cannot be set has no entry in the
// result's Dirs. The limit on processes is left to the one that joins, because
// the Go runtime's threads would count against it.
func (g Group) Make(limits backend.Limits) Group {
	name := ownedname.New()
	child := Group{g.V2, map[string]string{}}
	for _, controller := range g.Controllers(limits) {
		dir := filepath.Join(g.Dirs[controller], name)
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			continue
		}
		_ = os.Chmod(dir, 0o755) // the guest reads it, whatever the umask
		if g.limit(dir, controller, limits) == nil {
			child.Dirs[controller] = dir
		} else if !slices.Contains(child.Folders(), dir) {
			_ = syscall.Rmdir(dir)
		}
	}
	return child
}

func (g Group) limit(dir, controller string, limits backend.Limits) error {
	bytes := strconv.FormatInt(limits.Memory, 10)
	quota := Quota(limits.CPUs)
	switch {
	case controller == CPU && g.V2:
		return errors.Join(HoldCPU(dir), Write(dir, "cpu.max", fmt.Sprint(quota, Period)))
	case controller == CPU:
		return Write(dir, "cpu.cfs_quota_us", fmt.Sprint(quota))
	case controller == Memory && g.V2:
		return errors.Join(Write(dir, "memory.max", bytes), orNoSwap(Write(dir, "memory.swap.max", "0")))
	case controller == Memory:
		return errors.Join(Write(dir, "memory.limit_in_bytes", bytes),
			orNoSwap(Write(dir, "memory.memsw.limit_in_bytes", bytes)))
	}
	return nil
}

// PidsMax returns the value for a group's pids.max file.
func PidsMax(limits backend.Limits) string {
	const most = 1 << 22 // the kernel's PID_MAX_LIMIT
	return strconv.Itoa(min(limits.Pids, most))
}

// OpenMembers sets the limit on processes, and opens the lists to which a process that has one thread writes "0"
// in order to join the group. The caller closes them, also after an error.
func (g Group) OpenMembers(limits backend.Limits) (fds []int, err error) {
	name := "tasks" // Moving one thread, unlike a whole process, waits for no RCU grace period.
	if g.V2 {
		name = "cgroup.procs"
	}
	for _, dir := range g.Folders() {
		fd, err := syscall.Open(filepath.Join(dir, name), syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return fds, err
		}
		fds = append(fds, fd)
	}
	if dir := g.Dirs[Pids]; dir != "" {
		err = Write(dir, "pids.max", PidsMax(limits))
	}
	return fds, err
}

// orNoSwap forgives a failure to limit swap on a machine that has none.
func orNoSwap(err error) error {
	if err != nil && !HostSwaps() {
		return nil
	}
	return err
}

func (g Group) memoryEvents() string {
	if g.V2 {
		return "memory.events"
	}
	return "memory.oom_control"
}

// Counters lists the files that count memory kills and refused forks.
func (g Group) Counters() []string {
	var files []string
	if dir := g.Dirs[Memory]; dir != "" {
		files = append(files, filepath.Join(dir, g.memoryEvents()))
	}
	if dir := g.Dirs[Pids]; dir != "" {
		files = append(files, filepath.Join(dir, "pids.events"))
	}
	return files
}

// OutOfMemory reports whether the memory limit has killed a process.
func (g Group) OutOfMemory() bool {
	return g.Dirs[Memory] != "" && MemoryKilled(filepath.Join(g.Dirs[Memory], g.memoryEvents()))
}

// Remove kills what is left in the group and removes it.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.Folders() {
		errs = append(errs, Remove(dir))
	}
	return errors.Join(errs...)
}

// Sweep removes the groups below g whose makers have died.
func (g Group) Sweep() {
	for _, parent := range g.Folders() {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			if ownedname.Orphaned(entry.Name()) {
				_ = Remove(filepath.Join(parent, entry.Name()))
			}
		}
	}
}
