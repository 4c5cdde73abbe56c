package docker

import (
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A host is all that a container's settings depend on besides the Spec and the image.
type host struct {
	facts   containers.Facts
	podman  bool
	windows bool
	groups  []string        // the supplementary groups to give the sandbox
	etc     string          // the folder from interior.WriteEtc
	guest   delivery.Guest  // if the Spec is for one
	isFile  map[string]bool // by the path of a mount
}

// inspectHost does the I/O that newSettings needs.
func inspectHost(c *connection, spec backend.Spec) (host, error) {
	h := host{
		facts: c.facts, podman: c.PodmanVersion != "", windows: runtime.GOOS == "windows", isFile: map[string]bool{},
	}
	engineUID, engineGID, local := c.Owner()
	if local && c.facts.Rootless && engineUID != spec.UID {
		return h, fmt.Errorf("the rootless engine at %s can run programs only as its owner, uid %d, and this one "+
			"must run as uid %d; run glovebox as that owner, or use another engine", c.Host(), engineUID, spec.UID)
	}
	// A rootless engine and a virtual machine have groups of their own.
	if local && !c.facts.Rootless && spec.UID == os.Getuid() {
		groups, _ := os.Getgroups()
		for _, gid := range groups {
			// The engine's group is left out, since whoever may use its socket can become root.
			if gid != spec.GID && gid != engineGID {
				h.groups = append(h.groups, strconv.Itoa(gid))
			}
		}
	}
	for _, m := range spec.Mounts {
		info, err := os.Stat(m.Path)
		if err != nil {
			return h, fmt.Errorf("cannot mount a path in the sandbox: %w", inert.Error(err))
		}
		h.isFile[m.Path] = !info.IsDir()
	}
	uid, gid := h.ids(spec)
	var err error
	if len(spec.Argv) == 0 {
		if h.guest, err = delivery.Deliver(c.dir); err != nil {
			return h, err
		}
	}
	h.etc, err = interior.WriteEtc(c.dir, uid, gid)
	return h, err
}

// ids returns the user and group inside the container.
func (h host) ids(spec backend.Spec) (uid, gid int) {
	switch {
	case h.facts.Rootless:
		return 0, 0
	case spec.UID < 0: // Windows, whose files belong to any id
		return 1000, 1000
	}
	return spec.UID, spec.GID
}
