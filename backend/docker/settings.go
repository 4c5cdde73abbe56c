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
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A site is all that a container's settings depend on besides the Spec.
type site struct {
	facts engine.Facts
	image engine.Image
	etc   string          // the folder from interior.WriteEtc
	files map[string]bool // the hidden paths that are not folders
	// guestPath is hostpath.InGuest, or in tests that of another system.
	guestPath func(string) string
}

// ids returns the user and group inside the container.
func ids(spec backend.Spec, f engine.Facts) (uid, gid int) {
	switch {
	case f.Rootless:
		return 0, 0
	case spec.UID < 0: // Windows, whose files belong to any id
		return 1000, 1000
	}
	return spec.UID, spec.GID
}

// settings translates a Spec. It does no I/O.
func settings(spec backend.Spec, at site) (engine.Settings, error) {
	if len(spec.Argv) == 0 {
		return engine.Settings{}, errors.New("the sandbox has no command to run")
	}
	uid, gid := ids(spec, at.facts)
	scratch, scratchEnv := interior.Scratch(spec)
	s := engine.Settings{
		Image: at.image.ID,
		Argv:  spec.Argv,
		Env:   environ.Merge([]string{"PATH=" + interior.Path}, at.image.Env, scratchEnv, spec.Env),
		User:  fmt.Sprintf("%d:%d", uid, gid),
	}
	slices.Sort(s.Env)
	limit(&s, spec.Limits, at.facts)

	taken := map[string]bool{}
	claim := func(target string) bool {
		free := !taken[target]
		taken[target] = true
		return free
	}
	file := func(name, target string) {
		s.Binds = append(s.Binds, engine.Bind{Source: filepath.Join(at.etc, name), Target: target, ReadOnly: true, Shallow: true})
	}
	tmpfs := func(target string, options ...string) {
		options = append(options, "nosuid", "nodev")
		s.Tmpfs = append(s.Tmpfs, engine.Tmpfs{Target: target, Options: options})
	}
	for _, m := range spec.Mounts {
		target, readOnly := at.guestPath(m.Path), m.Access != backend.ReadWrite
		claim(target)
		switch {
		case target == "/":
			return s, errors.New("a container cannot have the host's / as its own; name the folders that the program needs")
		case m.Access != backend.Hidden:
			// A submount that would stay writable is left out.
			s.Binds = append(s.Binds, engine.Bind{Source: m.Path, Target: target, ReadOnly: readOnly, Shallow: readOnly && !at.facts.DeepReadOnly})
		case at.files[m.Path]:
			file(interior.Unreadable, target)
		default:
			tmpfs(target, "ro", "mode=0111")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(interior.Etc(uid, gid))) {
		if claim("/etc/" + name) {
			file(name, "/etc/"+name)
		}
	}
	for _, dir := range scratch {
		claim(dir)
		options := []string{"rw", "exec", "mode=1777"}
		if spec.Limits.Memory > 0 {
			options = append(options, fmt.Sprintf("size=%d", spec.Limits.Memory))
		}
		tmpfs(dir, options...)
	}
	// Docker makes each VOLUME that nothing covers a writable folder on its disk.
	for _, volume := range at.image.Volumes {
		if volume = path.Join("/", volume); !claim(volume) {
			continue
		}
		for _, m := range spec.Mounts {
			if strings.HasPrefix(volume, at.guestPath(m.Path)+"/") {
				return s, fmt.Errorf("the image %s declares the volume %s, which would cover part of %s; use an image without it", spec.Image, volume, m.Path)
			}
		}
		tmpfs(volume, "ro", "mode=0755")
	}
	return s, nil
}

// limit asks only for what the engine can do, as some of the rest is an error.
func limit(s *engine.Settings, limits backend.Limits, f engine.Facts) {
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
