package plugin

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/policy"
)

// spec describes the sandbox for a place, and makes the folders that it mounts.
// Nothing in it depends on the program, so that it can be started ahead.
func (s *Session) spec(at *place) (backend.Spec, error) {
	p := s.config.Policy
	spec := backend.Spec{Image: s.config.Image, Workspace: at.workspace, UID: at.owner.UID, GID: at.owner.GID}
	spec.Limits = backend.Limits{Memory: p.Memory, CPUs: p.CPUs, Pids: p.Pids}
	if at.files.Mode == policy.DangerFullAccess {
		spec.Argv, spec.Env = guest.Command(guest.Options{Env: p.Env})
		return spec, nil
	}

	if log, ok := s.config.Audit.(interface{ Create() }); ok {
		log.Create()
	}
	if s.config.ShareOutputs {
		if err := s.outputs.ensure(); err != nil {
			return spec, err
		}
	}
	cache, err := s.installation.folders()
	if err != nil {
		return spec, err
	}
	at.files.Read = append(at.files.Read, cache...)
	if at.files.Mode == policy.WorkspaceWrite {
		at.git = at.git.Prepare()
	}
	spec.Mounts = mounts(at.files, slices.Concat(at.git.Protected, at.git.Pinned), exists)
	spec.Limits.Memory, spec.Limits.Pids = p.Limits()
	// HOME is thrown away, so pip's guard against spoiling a system has nothing to guard.
	env := []string{"PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_ROOT_USER_ACTION=ignore"}
	env = environ.Merge(env, threadEnv(spec.Limits, runtime.NumCPU()), at.git.Env, p.Env)
	spec.Argv, spec.Env = guest.Command(guest.Options{Proxy: true, Preload: s.config.Preload, Env: env})
	return spec, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// mounts turns file decisions into the fewest mounts that enforce them.
// gitPaths must be mount points if they lie in a writable one.
func mounts(files policy.Files, gitPaths []string, exists func(string) bool) []backend.Mount {
	paths := slices.Concat(files.Write, files.Read, files.Hidden, files.Private, gitPaths)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })
	// If a folder on the way to a path could be renamed, the next call would
	// guard the old name while the file lay open under the new one.
	for _, path := range paths {
		for dir := filepath.Dir(path); dir != filepath.Dir(dir) && files.CheckWrite(dir).Allowed; dir = filepath.Dir(dir) {
			paths = append(paths, dir)
		}
	}
	slices.Sort(paths)

	var list []backend.Mount
	for _, path := range slices.Compact(paths) {
		access := backend.Hidden
		if files.CheckWrite(path).Allowed {
			access = backend.ReadWrite
		} else if files.CheckRead(path).Allowed {
			access = backend.ReadOnly
		}
		around := backend.Hidden
		for _, m := range list {
			if hostpath.Within(m.Path, path) {
				around = m.Access
			}
		}
		if access != around || access == backend.ReadWrite {
			list = append(list, backend.Mount{Path: path, Access: access})
		}
	}
	return list
}

// threadEnv sizes numeric libraries' thread pools, which count the host's cores.
func threadEnv(limits backend.Limits, cores int) (env []string) {
	threads := min(int(math.Ceil(cmp.Or(limits.CPUs, float64(cores)))), max(limits.Pids/4, 1))
	if threads >= cores && limits.CPUs == 0 {
		return nil
	}
	for _, name := range []string{"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "POLARS_MAX_THREADS", "PYTHON_CPU_COUNT"} {
		env = append(env, fmt.Sprintf("%s=%d", name, threads))
	}
	return env
}
