package oci

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
)

var errNoForks = errors.New("gVisor cannot give a fork the namespaces and the cgroup of a sandbox")

func (b *ociBackend) Template(ctx context.Context, spec backend.Spec) (backend.Template, error) {
	parent := b.forkCgroups()
	return fork.NewTemplate(ctx, spec, parent, func(layout *fork.Layout) (fork.Started, error) {
		p, err := b.start(ctx, layout.Spec, layout)
		if err != nil {
			return fork.Started{}, err
		}
		inside := stage.Interior{
			Scratch: map[string]string{}, Terminals: strings.Join(terminalOptions, ","),
			Masked: slices.DeleteFunc(slices.Clone(maskedPaths), notInProc), Mask: "/dev/null", ReadOnly: readOnlyPaths,
		}
		scratch, _ := spec.Scratch()
		for _, dir := range scratch {
			inside.Scratch[dir] = "mode=1777"
		}
		if p.countsProcesses && parent.Dirs[cgroup.Pids] == "" {
			inside.Processes = spec.Limits.Pids
		}
		return fork.Started{Process: p, Inside: inside, Info: p.Info()}, nil
	})
}

func notInProc(path string) bool { return !strings.HasPrefix(path, "/proc/") }

// loosen changes a sandbox's config into a template's, as fork.Layout describes.
func loosen(config *specs.Spec) {
	linux := config.Linux
	linux.MaskedPaths = slices.DeleteFunc(slices.Clone(linux.MaskedPaths), func(p string) bool { return !notInProc(p) })
	linux.ReadonlyPaths = nil
	linux.Seccomp.Syscalls = append(linux.Seccomp.Syscalls, specs.LinuxSyscall{
		Names:  []string{"unshare", "setns", "mount", "open_tree", "move_mount", "mount_setattr"},
		Action: specs.ActAllow,
	})
	if config.Process.User.UID == 0 {
		one := []string{"CAP_SETFCAP"}
		config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: one, Effective: one, Permitted: one}
	}
}
