package fork

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/links"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

//go:embed template.py
var source string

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

	outermost []stagedMount
}

// A stagedMount is one that lies in no other. A fork puts it in place with all that is below it.
type stagedMount struct {
	Staged, Path hexString
}

func layOut(spec backend.Spec) (*Layout, error) {
	if !spec.Forkable {
		return nil, errors.New("the command is not one that can be a template")
	}
	l := &Layout{Spec: spec}
	l.Spec.Links, l.Spec.Limits, l.Spec.Home = nil, backend.Limits{}, ""
	l.Spec.Env = append(slices.Clip(spec.Env), protocol.TemplateEnv+"="+source)
	if len(spec.Argv) == 0 {
		l.Spec.Env = append(l.Spec.Env, protocol.SocketEnv+"=1")
	}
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
			l.outermost = append(l.outermost, stagedMount{hexString(stagedAt[top]), hexString(top)})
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
