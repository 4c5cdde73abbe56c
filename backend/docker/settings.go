package docker

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// writeOnlyFile covers hidden files on Windows, whose own files a container can read whatever their mode.
// The engine's kernel has this one. It holds nothing, nobody may read it, and it is mounted read-only.
const writeOnlyFile = "/proc/sys/vm/drop_caches"

// newSettings translates a Spec. It does no I/O.
func newSettings(spec backend.Spec, image engine.Image, h host) (containers.Settings, error) {
	uid, gid := h.ids(spec)
	scratch, scratchEnv := spec.Scratch()

	var m mountTable
	if len(spec.Argv) == 0 {
		m.addFile(h.guest.Folder, delivery.Dir)
		spec.Argv, spec.Env = h.guest.Argv, append(delivery.Env(image.Env), spec.Env...)
	}
	if err := m.addShared(spec, h); err != nil {
		return containers.Settings{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(interior.Etc(uid, gid))) {
		m.addFile(filepath.Join(h.etc, name), "/etc/"+name)
	}
	for _, dir := range scratch {
		options := []string{"rw", "exec", "mode=1777"}
		if spec.Limits.Memory > 0 {
			options = append(options, fmt.Sprintf("size=%d", spec.Limits.Memory))
		}
		m.addTmpfs(dir, options...)
	}
	if err := m.coverVolumes(spec.Image, image.Volumes); err != nil {
		return containers.Settings{}, err
	}
	// Only root can enter an image's /root, and so reach what is mounted there, such as root's state folder.
	// An image that keeps its programs there must have opened it.
	if uid != 0 && m.hasBindBelow("/root") && !slices.ContainsFunc(image.Env, searchesRoot) {
		m.addTmpfs("/root", "ro", "mode=0755")
	}
	env := environ.Merge([]string{"PATH=" + interior.Path}, image.Env, scratchEnv, spec.Env)
	if h.podman {
		// Podman's config can add mounts to every container. Fedora's has the host's subscriptions here.
		m.addTmpfs("/run/secrets", "ro", "mode=0111")
		if !h.facts.GVisor { // whose list of mounts is its own
			env = environ.Merge(env, []string{protocol.MountsEnv + "=" + m.expected()})
		}
	}

	s := containers.Settings{
		Image:        image.ID,
		Argv:         spec.Argv,
		Env:          env,
		User:         fmt.Sprintf("%d:%d", uid, gid),
		Groups:       h.groups,
		Binds:        m.binds,
		Tmpfs:        m.tmpfs,
		AskForFilter: h.facts.Unfiltered,
	}
	slices.Sort(s.Env)
	setLimits(&s, spec.Limits, h.facts)
	return s, nil
}

func searchesRoot(variable string) bool {
	return strings.HasPrefix(variable, "PATH=") && strings.Contains(variable, "/root/")
}

// setLimits asks only for what the engine can do, as some of the rest is an error.
func setLimits(s *containers.Settings, limits backend.Limits, f containers.Facts) {
	if f.Memory && limits.Memory > 0 {
		s.Memory, s.NoSwap = limits.Memory, f.Swap
	}
	if f.CPUs && limits.CPUs < float64(f.Cores) {
		s.CPUs = limits.CPUs
	}
	// On gVisor it would count gVisor's own threads, and crash it.
	if f.Pids && !f.GVisor {
		s.Pids = int64(limits.Pids)
	}
}

// A mountTable collects a container's mounts. The first to be added at a path is the one that stays.
type mountTable struct {
	binds []containers.Bind
	tmpfs []containers.Tmpfs
	taken map[string]bool
}

// take reports whether target was free.
func (m *mountTable) take(target string) bool {
	if m.taken == nil {
		m.taken = map[string]bool{}
	}
	free := !m.taken[target]
	m.taken[target] = true
	return free
}

func (m *mountTable) addBind(bind containers.Bind) {
	if m.take(bind.Target) {
		m.binds = append(m.binds, bind)
	}
}

func (m *mountTable) addFile(source, target string) {
	m.addBind(containers.Bind{Source: source, Target: target, ReadOnly: true, Shallow: true})
}

func (m *mountTable) addTmpfs(target string, options ...string) {
	if m.take(target) {
		m.tmpfs = append(m.tmpfs, containers.Tmpfs{Target: target, Options: append(options, "nosuid", "nodev")})
	}
}

func (m *mountTable) hasBindBelow(dir string) bool {
	return slices.ContainsFunc(m.binds, func(b containers.Bind) bool { return strings.HasPrefix(b.Target, dir+"/") })
}

// expected returns the value of protocol.MountsEnv.
func (m *mountTable) expected() string {
	list := []string{"/dev", "/proc", "/sys", "/etc/hostname", "/etc/localtime", "/run/.containerenv"}
	for _, target := range slices.Sorted(maps.Keys(m.taken)) {
		if target = interior.EscapeMount(target); !strings.HasPrefix(target, list[len(list)-1]+"/") {
			list = append(list, target)
		}
	}
	return strings.Join(list, " ")
}

// addShared adds the Spec's mounts and links.
func (m *mountTable) addShared(spec backend.Spec, h host) error {
	for _, mount := range links.Mounts(spec) {
		target, unreadable := mount.Path, filepath.Join(h.etc, interior.Unreadable)
		if h.windows {
			target, unreadable = hostpath.FromDrive(target), writeOnlyFile
		}
		switch {
		case target == "/":
			return errors.New("a container cannot have the host's / as its own; name the folders that programs need")
		case mount.Access == backend.ReadWrite:
			m.addBind(containers.Bind{Source: mount.Source, Target: target})
		case mount.Access == backend.ReadOnly:
			// A submount that would stay writable is left out.
			shallow := !h.facts.DeepReadOnly
			m.addBind(containers.Bind{Source: mount.Source, Target: target, ReadOnly: true, Shallow: shallow})
		case h.isFile[mount.Source]:
			m.addFile(unreadable, target)
		default:
			m.addTmpfs(target, "ro", "mode=0111")
		}
	}
	return nil
}

// coverVolumes keeps Docker from making each of an image's VOLUMEs a writable folder on its disk.
func (m *mountTable) coverVolumes(image string, volumes []string) error {
	for _, volume := range volumes {
		volume = path.Join("/", volume)
		for _, bind := range m.binds {
			if !m.taken[volume] && strings.HasPrefix(volume, bind.Target+"/") {
				return fmt.Errorf("the image %s declares the volume %s, which would cover part of %s; "+
					"use an image without it", image, inert.Line(volume), inert.Line(bind.Source))
			}
		}
		m.addTmpfs(volume, "ro", "mode=0755")
	}
	return nil
}
