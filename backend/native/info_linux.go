package native

import (
	"fmt"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// namespaceFix tells how to allow user namespaces on this machine.
func namespaceFix() string {
	binary, err := os.Executable()
	if err == nil && kernel.Setting("apparmor_restrict_unprivileged_userns") == "1" {
		return appArmorFix(binary)
	}
	return "Allow user namespaces (the sysctl user.max_user_namespaces, or a container's seccomp profile), " +
		"or use --backend docker."
}

func appArmorFix(binary string) string {
	return fmt.Sprintf("AppArmor bars them. To allow them to glovebox alone, install its .deb, or save "+
		"`abi <abi/4.0>, profile glovebox %q flags=(unconfined) { userns, }` as /etc/apparmor.d/glovebox "+
		"and run `sudo apparmor_parser -r /etc/apparmor.d/glovebox`.", binary)
}

func namespacedInfo(spec backend.Spec, h host) backend.Info {
	boundary := "namespaces, seccomp"
	if h.landlock >= landlockRename {
		boundary = fmt.Sprintf("namespaces, Landlock %d, seccomp", h.landlock)
	}
	info := describe(h.python, boundary)
	info.Guarantees = backend.Guarantees{
		Files: true, Mounts: true, Network: true, Loopback: true, Processes: true, Pids: h.limitsByRlimit(spec),
		Changes: kernel.CanWatchWrites(),
	}
	return withLimits(info, spec.Limits, h.group)
}

func weakInfo(spec backend.Spec, h host, why error) backend.Info {
	info := describe(h.python, fmt.Sprintf("Landlock %d, seccomp, no namespaces", h.landlock))
	info.Guarantees = backend.Guarantees{Files: true, Network: true, Changes: kernel.CanWatchWrites()}
	processes := "can list the host's processes"
	if h.landlock < landlockScopes {
		processes += " and signal this user's"
	}
	attributes := ""
	if !info.Guarantees.Changes {
		attributes = ", and can change the mode, times and extended attributes of this user's"
	}
	info.Advice = []string{
		fmt.Sprintf("Only Landlock and seccomp confine programs, because %v. %s", why, namespaceFix()),
		"Without namespaces, a path inside a mount cannot be hidden or made read-only, " +
			"so secrets in files such as .env get no stand-in.",
		"Without namespaces, programs can see which files exist anywhere" + attributes + ".",
		"Without namespaces, programs have no IP sockets (so no localhost and no gated network), " +
			"no /tmp or /dev/shm, and " + processes + ".",
	}
	if h.landlock < landlockSockets {
		info.Advice = append(info.Advice, "This kernel's Landlock cannot guard Unix sockets, "+
			"so programs get only socket pairs, and multiprocessing's managers fail and it has no forkserver.")
	}
	return withLimits(info, spec.Limits, h.group)
}

// withLimits adds the limits that group enforces to info, and advice on those that it does not.
func withLimits(info backend.Info, limits backend.Limits, group cgroup.Group) backend.Info {
	g := &info.Guarantees
	g.Memory, g.CPUs = group.Dirs[cgroup.Memory] != "", group.Dirs[cgroup.CPU] != ""
	g.Pids = g.Pids || group.Dirs[cgroup.Pids] != ""
	var missing []string
	if limits.Memory > 0 && !g.Memory {
		missing = append(missing, "memory")
	}
	if limits.CPUs > 0 && !g.CPUs {
		missing = append(missing, "CPU")
	}
	if limits.Pids > 0 && !g.Pids {
		missing = append(missing, "process")
	}
	if len(missing) > 0 {
		info.Advice = append(info.Advice, "There is no "+strings.Join(missing, " or ")+" limit, "+
			"because this user cannot make a cgroup for it. Use --backend docker; or, "+cgroup.Fix+".")
	}
	return info
}
