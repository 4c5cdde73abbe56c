package native

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// namespaces asks for all but the cgroup namespace, which has to wait until the
// stage is in its cgroup. Ids are the same inside as outside.
func namespaces(spec backend.Spec) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags:                 filter.Namespaces &^ unix.CLONE_NEWCGROUP,
		GidMappingsEnableSetgroups: canUngroup(),
	}
	if os.Getuid() == 0 {
		// With every id mapped, the stage can reach whatever root can, and then step down.
		attr.UidMappings, attr.GidMappings = identity("uid_map"), identity("gid_map")
		return attr
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: spec.UID, HostID: spec.UID, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: spec.GID, HostID: spec.GID, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE}
	return attr
}

// idMap reads this process's uid_map or gid_map.
func idMap(name string) []syscall.SysProcIDMap {
	data, _ := os.ReadFile("/proc/self/" + name)
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(string(data)) {
		var r syscall.SysProcIDMap
		if _, err := fmt.Sscan(line, &r.ContainerID, &r.HostID, &r.Size); err == nil {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// identity maps every id that this process has to itself.
func identity(name string) []syscall.SysProcIDMap {
	ranges := idMap(name)
	for i := range ranges {
		ranges[i].HostID = ranges[i].ContainerID
	}
	return ranges
}

// canUngroup reports whether we are root and may call setgroups.
func canUngroup() bool {
	if os.Getuid() != 0 {
		return false
	}
	policy, _ := os.ReadFile("/proc/self/setgroups")
	groups, _ := os.Getgroups()
	return len(groups) > 0 && string(policy) != "deny\n"
}

// countsProcesses reports whether RLIMIT_NPROC binds uid within one user
// namespace. It has been counted that way since Linux 5.14, and never binds root.
func countsProcesses(uid int) bool {
	for _, r := range idMap("uid_map") {
		if r.ContainerID == uid && r.HostID == 0 {
			return false
		}
	}
	return uid != 0 && kernel.AtLeast(5, 14)
}
