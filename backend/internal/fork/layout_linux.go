package fork

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// staging is where a template has the mounts. Each fork covers it with a HOME of its own.
const staging = interior.Home + "/.mounts/"

// A Layout tells a backend how to start a template. Its sandbox also differs from
// others in these ways, each of which a fork undoes before it runs anything:
//
//   - Its seccomp filter allows the calls that [filter.Forked] refuses, and Landlock is not applied.
//   - Nothing is mounted inside /proc, or the kernel would let no fork mount its own.
//   - As uid 0 it keeps CAP_SETFCAP, without which it could not map that uid in a new user namespace.
type Layout struct {
	// Spec has no limits, no Links and no Home.
	Spec backend.Spec
	// Mounts are to be made in place of the Spec's: they hide its paths, and stage its mounts elsewhere.
	Mounts []links.Mount
	// Stdin takes the place of the usual pipe.
	Stdin *os.File

	// outermost are the mounts that lie in no other.
	outermost []stage.Step
}

func layOut(spec backend.Spec) (*Layout, error) {
	if !spec.Forkable || len(spec.Argv) > 0 {
		return nil, errors.New("only a confined guest can be a template")
	}
	l := &Layout{Spec: spec}
	l.Spec.Links, l.Spec.Limits, l.Spec.Home = nil, backend.Limits{}, ""
	l.Spec.Env = append(slices.Clip(spec.Env), protocol.TemplateEnv+"=1")
	stagedAt := map[string]string{}
	for _, m := range links.Mounts(spec) {
		isHome := m.Path == interior.Home
		if !filepath.IsAbs(m.Path) || hostpath.Within(m.Path, staging) && !isHome {
			return nil, errors.New("a template cannot do without " + m.Path + ", which is mounted")
		}
		top := m.Path
		for top != "/" && stagedAt[top] == "" {
			top = filepath.Dir(top)
		}
		if top == "/" {
			top = m.Path
			stagedAt[top] = staging + strconv.Itoa(len(stagedAt))
			l.outermost = append(l.outermost, stage.Step{Source: stagedAt[top], Path: top})
			if !isHome { // The template has an empty one of its own there.
				cover := backend.Mount{Path: top, Access: backend.Hidden}
				l.Mounts = append(l.Mounts, links.Mount{Mount: cover, Source: m.Source})
			}
		}
		m.Path = stagedAt[top] + strings.TrimPrefix(m.Path, top)
		l.Mounts = append(l.Mounts, m)
	}
	return l, nil
}

// cgroupMounts returns those that show a fork its own cgroup.
func cgroupMounts(parent cgroup.Group, limits backend.Limits) (mounts []stage.Step) {
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	membership := cgroup.Read("/proc/self/cgroup")
	for _, controller := range parent.Controllers(limits) {
		if parent.V2 {
			return []stage.Step{{Op: stage.Mount, Source: "cgroup2", Path: "/sys/fs/cgroup", N: flags}}
		}
		mounts = append(mounts, stage.Step{
			Op: stage.Mount, Source: "cgroup", Path: "/sys/fs/cgroup/" + controller,
			Data: hierarchyOf(membership, controller), N: flags,
		})
	}
	return mounts
}

// hierarchyOf returns the list of v1 controllers that are mounted together with one, such as "cpu,cpuacct".
func hierarchyOf(membership, controller string) string {
	for line := range strings.Lines(membership) {
		fields := strings.Split(line, ":")
		if len(fields) > 1 && strings.Contains(","+fields[1]+",", ","+controller+",") {
			return fields[1]
		}
	}
	return controller
}
