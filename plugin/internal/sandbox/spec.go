package sandbox

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

const utf8Locale = "LANG=C.UTF-8"

// plan makes what a sandbox for view mounts, and describes that sandbox. Nothing in the Spec depends on the program,
// so that it can be started ahead.
func (l *Launcher) plan(view workspace.View) (workspace.View, backend.Spec, error) {
	p := l.config.Policy
	spec := backend.Spec{
		Image: l.config.Image, Workspace: view.Distrusted(), UID: view.Owner.UID, GID: view.Owner.GID,
		Limits: backend.Limits{Memory: p.Memory, CPUs: p.CPUs, Pids: p.Pids},
	}
	var options guest.Options
	if view.Confined() {
		if err := l.config.Prepare(); err != nil {
			return view, spec, err
		}
		view = view.Prepared()
		spec.Mounts, spec.Links = view.Mounts(), view.Links()
		spec.Forkable = true
		spec.Limits.Memory, spec.Limits.Pids = p.Limits()
		options = guest.Options{Proxy: true, Preload: l.config.Preload, CPUs: int(math.Ceil(p.CPUs))}
	}
	if l.config.HostZone {
		options.Zone = guest.HostZone()
	}
	options.Env, options.MorePath = l.programEnv(view, spec.Limits), grantedPath(view)
	spec.Argv, spec.Env = guest.Command(options)
	spec.Env = append(spec.Env, utf8Locale)
	if view.Root != "" && l.config.Watches(view.Mode) {
		guest.Watch(&spec)
	} else if view.Confined() && !l.closed() {
		guest.StopConnections(&spec)
	}
	return view, spec, nil
}

// programEnv returns the variables that programs get and the guest's supervisor does not.
func (l *Launcher) programEnv(view workspace.View, limits backend.Limits) []string {
	if !view.Confined() {
		return l.config.Policy.Env
	}
	// HOME is thrown away, so pip's guard against spoiling a system has nothing to guard.
	pip := []string{"PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_ROOT_USER_ACTION=ignore"}
	// Under uid 0, tar would try to give files away, which no program here may, and would fail.
	tar := []string{"TAR_OPTIONS=--no-same-owner"}
	return environ.Merge(pip, tar, threadEnv(limits, runtime.NumCPU()), view.GitEnv(), l.config.Policy.Env)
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
