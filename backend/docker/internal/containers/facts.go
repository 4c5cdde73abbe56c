package containers

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"

	"github.com/glovebox-sh/glovebox/internal/engine"
)

// Facts are what an engine says of itself.
type Facts struct {
	Product string // such as "Docker 28.2.2"
	Runtime string // the one that containers will get
	Cores   int
	Kernel  string // its release, as uname -r gives it

	Rootless bool // root in a container is the engine's owner
	Remapped bool // userns-remap: no id in a container is a user's
	Snap     bool // Ubuntu's snap, whose AppArmor profile forbids an exec under no-new-privileges
	Seccomp  bool // containers can have a filter
	// Unfiltered: a container has no seccomp filter unless it asks for one.
	Unfiltered bool
	SELinux    bool
	GVisor     bool
	// DeepReadOnly: a read-only bind can make the mounts below it read-only too.
	DeepReadOnly bool

	// The limits that it can set.
	Memory, Swap, CPUs, Pids bool
}

// ask has the engine describe itself.
func (c Client) ask(ctx context.Context, runtimeName string) (Facts, error) {
	if c.PodmanVersion != "" {
		var info podmanInfo
		err := c.Call(ctx, http.MethodGet, engine.Libpod+"/info", nil, &info)
		return info.facts(c.PodmanVersion, runtimeName), err
	}
	var info system.Info
	if err := c.Call(ctx, http.MethodGet, "/info", nil, &info); err != nil {
		return Facts{}, err
	}
	// A name with dots is a containerd shim, which needs no registering.
	if _, ok := info.Runtimes[runtimeName]; !ok && runtimeName != "" && !strings.Contains(runtimeName, ".") {
		return Facts{}, fmt.Errorf("the engine has no runtime named %q; add it under \"runtimes\" in daemon.json "+
			"(for gVisor, `runsc install` does) and restart the engine", runtimeName)
	}
	return dockerFacts(info, c.APIVersion, cmp.Or(runtimeName, info.DefaultRuntime)), nil
}

func dockerFacts(info system.Info, api, runtimeName string) Facts {
	security := map[string]string{}
	for _, option := range info.SecurityOptions {
		name, rest, _ := strings.Cut(strings.TrimPrefix(option, "name="), ",")
		security[name] = "," + rest
	}
	oci := info.Runtimes[runtimeName]
	cgroups := info.CgroupDriver != "none"
	// Docker Desktop for Linux shares files as a rootless engine does.
	desktop := runtime.GOOS == "linux" && info.OperatingSystem == "Docker Desktop" &&
		strings.Contains(info.KernelVersion, "linuxkit")
	kernel, _, _ := strings.Cut(info.KernelVersion, "-")
	return Facts{
		Product:    "Docker " + info.ServerVersion,
		Runtime:    runtimeName,
		Cores:      info.NCPU,
		Kernel:     info.KernelVersion,
		Rootless:   security["rootless"] != "" || desktop,
		Remapped:   security["userns"] != "",
		Snap:       strings.HasPrefix(info.DockerRootDir, "/var/snap/docker/"),
		Seccomp:    security["seccomp"] != "",
		Unfiltered: strings.Contains(security["seccomp"], "profile=unconfined"),
		SELinux:    security["selinux"] != "",
		GVisor:     isGVisor(runtimeName + " " + filepath.Base(oci.Path) + " " + oci.Type),
		DeepReadOnly: !versions.LessThan(api, "1.44") && !versions.LessThan(kernel, "5.12") &&
			strings.Contains(oci.Status["org.opencontainers.runtime-spec.features"], `"rro"`),
		Memory: cgroups && info.MemoryLimit,
		Swap:   cgroups && info.SwapLimit,
		CPUs:   cgroups && info.CPUCfsQuota && info.CPUCfsPeriod,
		Pids:   cgroups && info.PidsLimit,
	}
}

func isGVisor(name string) bool {
	return strings.Contains(name, "runsc") || strings.Contains(name, "gvisor")
}

// podmanInfo comes from Podman's own API: its imitation of Docker's reports the
// limits that the kernel has, whether or not this user may set them.
type podmanInfo struct {
	Host struct {
		CPUs              int
		Kernel            string
		CgroupManager     string
		CgroupVersion     string
		CgroupControllers []string
		OCIRuntime        struct{ Name string }
		Security          struct {
			Rootless, SeccompEnabled, SELinuxEnabled bool
			SeccompProfilePath                       string
		}
	}
}

func (p podmanInfo) facts(version, runtimeName string) Facts {
	host := p.Host
	delegated := !host.Security.Rootless || host.CgroupVersion == "v2" && host.CgroupManager == "systemd"
	has := func(controller string) bool { return delegated && slices.Contains(host.CgroupControllers, controller) }
	runtimeName = cmp.Or(runtimeName, host.OCIRuntime.Name)
	return Facts{
		Product:  "Podman " + version,
		Runtime:  runtimeName,
		Cores:    host.CPUs,
		Kernel:   host.Kernel,
		Rootless: host.Security.Rootless,
		Seccomp:  host.Security.SeccompEnabled && host.Security.SeccompProfilePath != "unconfined",
		SELinux:  host.Security.SELinuxEnabled,
		GVisor:   isGVisor(runtimeName),
		Memory:   has("memory"),
		Swap:     has("memory"), // if not, creating a container warns
		CPUs:     has("cpu"),
		Pids:     has("pids"),
	}
}
