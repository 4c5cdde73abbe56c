package oci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// host holds what this machine offers. It is found out once.
type host struct {
	stateDir string
	rootless bool
	cgroups  cgroups
}

func survey(stateDir string) (*host, error) {
	if stateDir == "" {
		return nil, errors.New("the oci backend needs a state folder")
	}
	h := &host{rootless: os.Geteuid() != 0}
	if !kernel.AtLeast(5, 3) {
		return nil, fmt.Errorf("the oci backend needs Linux 5.3 or later, and this is %s; use --backend docker",
			kernel.Release())
	}
	// runc refuses a root whose path has a symbolic link.
	dir, err := filepath.Abs(stateDir)
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, "oci", "bundles"), 0o700)
	}
	if err == nil {
		h.stateDir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to the state folder: %w", err)
	}
	h.cgroups = findCgroups(cgroupMount, h.rootless)
	return h, nil
}

func (h *host) path(parts ...string) string {
	return filepath.Join(h.stateDir, "oci", filepath.Join(parts...))
}

// cgroupsFor returns the controllers that limit r's sandboxes as a Spec means it.
func (h *host) cgroupsFor(r runtime) cgroups {
	c := h.cgroups
	if r.kind == runsc {
		if h.rootless {
			return cgroups{}
		}
		c.pids = false // it would count gVisor's own threads
	}
	return c
}

// countsProcesses reports whether RLIMIT_NPROC is a limit for each sandbox. It
// is counted for each user namespace from Linux 5.14, and for each user before.
func (h *host) countsProcesses(r runtime) bool {
	return h.rootless && r.kind != runsc && kernel.AtLeast(5, 14)
}

// describe says what a sandbox gets from r with the controllers c.
func (h *host) describe(r runtime, c cgroups) backend.Info {
	info := backend.Info{Name: "oci", Detail: filepath.Base(r.path), Guarantees: backend.Guarantees{
		Files: true, Mounts: true, Network: true, Loopback: true, Processes: true,
		Memory: c.memory, CPUs: c.cpu, Pids: c.pids || h.countsProcesses(r),
		Changes: r.kind != runsc && kernel.CanWatchWrites(),
	}}
	fix := "enable that controller (for memory, with swap accounting) and mount " + cgroupMount + " writable"
	if h.rootless {
		info.Detail += ", rootless"
		fix = cgroup.Fix + "; or run it as root"
		if r.kind == runsc {
			fix = "run glovebox as root, which gVisor needs for one"
		}
	}
	lacks := func(limit string) {
		advice := fmt.Sprintf("The %s limit needs a cgroup that glovebox cannot make here: %s.", limit, fix)
		info.Advice = append(info.Advice, advice)
	}
	if !info.Guarantees.Memory {
		lacks("memory")
	}
	if !info.Guarantees.CPUs {
		lacks("CPU")
	}
	if r.kind == runsc {
		info.Advice = append(info.Advice,
			"gVisor cannot limit the number of processes: use crun or runc if you need that limit.")
	} else if !info.Guarantees.Pids {
		lacks("process")
	}
	return info
}
