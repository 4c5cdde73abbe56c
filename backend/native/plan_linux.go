package native

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// namespacedPlan translates a Spec for a stage that has new namespaces.
func namespacedPlan(spec backend.Spec, h host) stage.Plan {
	root := layout(spec, h)
	steps := slices.Concat(
		[]stage.Step{{Op: stage.Enter}, {Op: stage.Hostname, Data: interior.Hostname}, {Op: stage.Loopback}},
		root.build(),
		join(spec, h.group, stage.Host),
		[]stage.Step{{Op: stage.Unshare, N: unix.CLONE_NEWCGROUP}, {Op: stage.Detach}, {Op: stage.Seal, Path: "/"}},
	)
	layered, seccomp := h.landlock >= landlockRename, filter.Namespaced
	if h.template != nil {
		layered, seccomp = false, filter.Template
		if spec.UID == 0 {
			steps = append(steps, stage.Step{Op: stage.Keep, N: unix.CAP_SETFCAP})
		}
	}
	if layered {
		steps = append(steps, root.landlockRules(h.landlock)...)
		if len(spec.Argv) == 0 {
			steps = append(steps, h.landlock.allow(self, false, accessRead))
		}
	}
	steps = append(steps, become(spec, h)...)
	if h.limitsByRlimit(spec) {
		steps = append(steps, stage.Step{Op: stage.Rlimit, N: unix.RLIMIT_NPROC, M: uint64(spec.Limits.Pids)})
	}
	// After Become, which would clear it.
	steps = append(steps, stage.Step{Op: stage.Prctl, N: unix.PR_SET_PDEATHSIG, M: uint64(unix.SIGKILL)})
	if layered {
		steps = append(steps, stage.Step{Op: stage.Restrict})
	}
	_, env := spec.Scratch()
	if h.compiled != "" {
		env = append(env, protocol.CompiledEnv+"="+compiledGuest)
	}
	return command(append(steps, stage.Step{Op: stage.Seccomp, Data: string(seccomp())}), spec, h, env)
}

// landlockRules repeat what the mounts enforce, as a second line of defence.
func (t tree) landlockRules(l landlock) []stage.Step {
	steps := []stage.Step{
		l.ruleset(),
		l.allow("/", true, accessRead), l.allow("/dev", true, accessDevice), l.allow("/proc", true, accessDevice),
	}
	for _, path := range slices.Sorted(maps.Keys(t)) {
		// A rule covers the mounts below its folder too.
		if n := t[path]; n.writable() && !t.above(path).writable() {
			steps = append(steps, l.allow(path, n.dir, accessAll))
		}
	}
	return steps
}

// limitsByRlimit reports whether RLIMIT_NPROC stands in for a cgroup's limit on processes.
func (h host) limitsByRlimit(spec backend.Spec) bool {
	return spec.Limits.Pids > 0 && h.countsProcesses && h.group.Dirs[cgroup.Pids] == ""
}

// join enters a cgroup, whose folders are below root. Moving a whole process
// waits for an RCU grace period, so on v1 only the thread that will exec moves,
// and on v2 the stage was born there.
func join(spec backend.Spec, group cgroup.Group, root string) []stage.Step {
	var steps []stage.Step
	if !group.V2 {
		for _, dir := range group.Folders() {
			steps = append(steps, stage.Step{Op: stage.Write, Path: root + dir + "/tasks", Data: "0"})
		}
	}
	if dir := group.Dirs[cgroup.Pids]; dir != "" {
		limit := cgroup.PidsMax(spec.Limits)
		steps = append(steps, stage.Step{Op: stage.Write, Path: root + dir + "/pids.max", Data: limit})
	}
	return steps
}

// become gives up every privilege, and takes the Spec's ids.
func become(spec backend.Spec, h host) []stage.Step {
	steps := []stage.Step{{Op: stage.Rlimit, N: unix.RLIMIT_CORE}}
	if h.ungroup {
		steps = append(steps, stage.Step{Op: stage.Ungroup})
	}
	return append(steps, stage.Step{Op: stage.Become, N: uint64(spec.UID), M: uint64(spec.GID)})
}

// command completes a plan with the program. The Spec's variables override env.
func command(steps []stage.Step, spec backend.Spec, h host, env []string) stage.Plan {
	if len(spec.Argv) == 0 {
		spec.Argv, env = []string{self}, append(env, protocol.PythonEnv+"="+h.python.Path, protocol.SocketEnv+"=1")
	}
	env = environ.Merge(h.env, env, spec.Env)
	path := strings.TrimPrefix(env[0], "PATH=")
	slices.Sort(env)
	plan := stage.Plan{Steps: steps, Argv: slices.Clone(spec.Argv), Env: env}
	if plan.Argv[0] == "python3" {
		plan.Argv[0] = h.python.Path // Python finds its installation from this
	}
	if strings.Contains(plan.Argv[0], "/") {
		plan.Programs = plan.Argv[:1]
		return plan
	}
	for dir := range strings.SplitSeq(path, ":") {
		plan.Programs = append(plan.Programs, filepath.Join(dir, plan.Argv[0]))
	}
	return plan
}
