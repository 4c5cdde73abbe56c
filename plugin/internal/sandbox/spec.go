package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// plan makes what a sandbox for view mounts, and describes that sandbox and its guest. Nothing in them depends on the
// program, so that it can be started ahead.
func (l *Launcher) plan(
	ctx context.Context, view workspace.View, byMounts bool,
) (_ workspace.View, spec backend.Spec, options protocol.Options, err error) {
	p := l.config.Policy
	spec = backend.Spec{
		Image: l.config.Image, Workspace: view.Distrusted(), UID: view.Owner.UID, GID: view.Owner.GID,
		Limits: backend.Limits{Memory: p.Memory, CPUs: p.CPUs, Pids: p.Pids},
	}
	if l.config.HostZone {
		options.Zone = client.HostZone()
	}
	if !view.Confined() {
		return view, spec, options, nil
	}
	if err := l.config.Prepare(); err != nil {
		return view, spec, options, err
	}
	if l.config.Home != nil {
		if spec.Home, err = l.config.Home(ctx, view); err != nil {
			return view, spec, options, err
		}
	}
	options.HomeLasts, options.CargoConfig = spec.Home != "", l.config.CargoConfig
	if view, err = view.Prepared(byMounts); err != nil {
		return view, spec, options, err
	}
	spec.Mounts, spec.Links = view.Mounts(), view.Links()
	spec.Limits.Memory, spec.Limits.Pids = p.Limits()
	options.Confined, options.Preload, options.MorePath = true, l.config.Preload, grantedPath(view)
	if view.Root != "" {
		options.Workspace, options.Writable = hostpath.InGuest(view.Root), append(writable(spec), sockets(view)...)
		options.Writes = true
	}
	options.Connections = !l.closed()
	return view, spec, options, nil
}

// writable returns the outermost writable mounts, and the links that may lead into them.
func writable(spec backend.Spec) (paths []string) {
	outer := ""
	for _, mount := range spec.Mounts {
		if mount.Access == backend.ReadWrite && (outer == "" || !hostpath.Within(outer, mount.Path)) {
			outer, paths = mount.Path, append(paths, hostpath.InGuest(mount.Path))
		}
	}
	for _, link := range spec.Links {
		if outer != "" {
			paths = append(paths, hostpath.InGuest(link.Path))
		}
	}
	return paths
}

// sockets returns the Unix sockets that --write names. Of those that the host serves, programs reach no other.
func sockets(view workspace.View) (paths []string) {
	for _, path := range view.Files().Write {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
			paths = append(paths, hostpath.InGuest(path))
		}
	}
	return paths
}

// guestSpec returns the Spec with its guest.
func (l *Launcher) guestSpec(view workspace.View, spec backend.Spec, options protocol.Options) backend.Spec {
	return client.Spec(spec, options, l.programEnv(view, spec.Limits))
}

// programEnv returns the variables that programs get and the guest does not.
func (l *Launcher) programEnv(view workspace.View, limits backend.Limits) []string {
	if !view.Confined() {
		return l.config.Policy.Env
	}
	// pip can write only to HOME, so its guard against spoiling a system has nothing to guard.
	pip := []string{"PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_ROOT_USER_ACTION=ignore"}
	// Under uid 0, tar would try to give files away, which no program here may, and would fail.
	tar := []string{"TAR_OPTIONS=--no-same-owner"}
	var cpus []string
	if limits.CPUs > 0 {
		cpus = []string{fmt.Sprint("PYTHON_CPU_COUNT=", math.Ceil(limits.CPUs))}
	}
	// npm's own prefix is read-only, and its check for updates would be a denial. Gradle's daemon would end with its
	// run, and until then be found by others. uv would warn that it cannot link from its cache, on another mount.
	builds := []string{
		"npm_config_prefix=${HOME}/.local", "npm_config_update_notifier=false", "GRADLE_OPTS=-Dorg.gradle.daemon=false",
		"UV_LINK_MODE=copy",
	}
	return environ.Merge(cpus, pip, tar, builds, threadEnv(limits, runtime.NumCPU()), view.GitEnv(), l.config.Env,
		l.config.Policy.Env)
}

// threadEnv sizes numeric libraries' thread pools, which count the host's cores.
func threadEnv(limits backend.Limits, cores int) (env []string) {
	threads := min(int(math.Ceil(cmp.Or(limits.CPUs, float64(cores)))), max(limits.Pids/4, 1))
	if threads >= cores && limits.CPUs == 0 {
		return nil
	}
	for _, name := range []string{
		"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "POLARS_MAX_THREADS",
		"PYTHON_CPU_COUNT",
	} {
		env = append(env, fmt.Sprintf("%s=%d", name, threads))
	}
	return env
}

// grantedPath returns the folders of the host's PATH that programs can see, so that a tool which --read shows is found
// by its name, as it is outside.
func grantedPath(view workspace.View) (folders []string) {
	if view.Tenant {
		return nil
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(folder) && view.Confined() && view.CheckRead(view.Unaliased(folder)).Allowed {
			folders = append(folders, hostpath.InGuest(folder))
		}
	}
	return folders
}
