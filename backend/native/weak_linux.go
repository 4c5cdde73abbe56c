package native

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/internal/lockedtree"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

//go:embed sitecustomize.py
var sitecustomize string

// weakPlan translates a Spec for a stage with no namespaces. private is a
// folder from makePrivate.
func weakPlan(spec backend.Spec, h host, private string) stage.Plan {
	l := h.landlock
	steps := append(join(spec, h.group, ""), l.ruleset(),
		l.allow("/proc", true, accessRead), l.allow(private, true, accessRead))
	if len(spec.Argv) == 0 {
		steps = append(steps, l.allow(self, false, accessRead))
	}
	for _, f := range h.system {
		if f.target == "" {
			steps = append(steps, l.allow(f.path, f.dir, accessRead))
		}
	}
	for _, f := range h.devices {
		if f.target == "" {
			steps = append(steps, l.allow(f.path, f.dir, accessDevice))
		}
	}
	for _, dir := range h.group.Folders() {
		steps = append(steps, l.allow(dir, true, accessRead))
	}
	// Rules only ever add, so a mount cannot take away what the one around it gives.
	for _, m := range expand(spec.Mounts, h) {
		switch {
		case m.target != "":
		case m.access == backend.ReadOnly:
			steps = append(steps, l.allow(m.path, m.dir, accessRead))
		case m.access == backend.ReadWrite && m.dir:
			steps = append(steps, l.allow(m.path, true, accessAll&^accessConnect))
		case m.access == backend.ReadWrite:
			steps = append(steps, l.allow(m.path, false, accessAll))
		}
	}
	home, tmp := cmp.Or(spec.Home, private+"/home"), private+"/tmp"
	env := []string{"HOME=" + home, "TMPDIR=" + tmp, protocol.PrivateEnv + "=1"}
	if h.terminal != "" {
		const master = stage.FD + 1
		steps = append(steps, l.allow(h.terminal, false, accessDevice), stage.Step{Op: stage.Inherit, N: master})
		env = append(env, fmt.Sprintf("%s=%d %s", protocol.TerminalEnv, master, h.terminal))
	}
	if h.compiled != "" {
		env = append(env, protocol.CompiledEnv+"="+private+"/compiled")
	}
	steps = slices.Concat(steps,
		[]stage.Step{l.allow(home, true, accessAll), l.allow(tmp, true, accessAll)},
		become(spec, h),
		[]stage.Step{
			{Op: stage.Prctl, N: unix.PR_SET_CHILD_SUBREAPER, M: 1},
			{Op: stage.Restrict},
			{Op: stage.Seccomp, Data: string(filter.Shared(l >= landlockSockets))},
		},
	)
	// The counters are named even if there are none: /sys/fs/cgroup is the host's.
	env = append(env, protocol.CountersEnv+"="+strings.Join(h.group.Counters(), ":"))
	// Here /etc/gitconfig exists but cannot be read, which is fatal to git.
	env = append(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
	// The host's /etc/passwd cannot be covered, and may not list the user.
	env = append(env, "LOGNAME="+h.login)
	search := "PYTHONPATH=" + private
	for _, entry := range spec.Env {
		if dirs, ok := strings.CutPrefix(entry, "PYTHONPATH="); ok && dirs != "" {
			search = "PYTHONPATH=" + private + ":" + dirs
		}
	}
	spec.Env = append(slices.Clone(spec.Env), search)
	return command(steps, spec, h, env)
}

// makePrivate makes a folder that holds a sandbox's HOME, TMPDIR, sitecustomize and compiled guest.
func makePrivate(spec backend.Spec, compiled string) (string, error) {
	base, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil {
		return "", err
	}
	private, err := filepath.Abs(filepath.Join(base, ownedname.New()))
	if err == nil {
		err = os.Mkdir(private, 0o700)
	}
	if err != nil {
		return "", err
	}
	for _, dir := range []string{private + "/home", private + "/tmp"} {
		err = errors.Join(err, os.Mkdir(dir, 0o700), os.Lchown(dir, spec.UID, spec.GID))
	}
	files := map[string][]byte{"sitecustomize.py": []byte(sitecustomize)}
	if compiled != "" { // The sandbox's user may have no way into the state folder.
		code, readErr := os.ReadFile(compiled)
		files["compiled"], err = code, errors.Join(err, readErr)
	}
	for name, data := range files {
		path := filepath.Join(private, name)
		err = errors.Join(err, os.WriteFile(path, data, 0o644), os.Chmod(path, 0o644))
	}
	if err = errors.Join(err, os.Chmod(private, 0o755)); err != nil {
		_ = os.RemoveAll(private)
	}
	return private, err
}

// sweepPrivate removes this user's private folders whose makers have died.
func sweepPrivate() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !ownedname.Orphaned(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() {
			_ = lockedtree.Remove(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
}
