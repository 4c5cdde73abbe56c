package environment

import (
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// maxRemembered bounds the environments that Expect knows.
const maxRemembered = 64

// Expect returns the environment that the last call like this one got, in which a spare may have preloaded. It is only
// a guess, since the sandbox comes before its environment: the guest starts afresh if Provide gives another.
func (p *Provider) Expect(view workspace.View, needs Needs) protocol.Environment {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.provided[guessKey(view, needs)]
}

func (p *Provider) remember(view workspace.View, needs Needs, env protocol.Environment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.provided) == maxRemembered {
		clear(p.provided)
	}
	p.provided[guessKey(view, needs)] = env
}

func guessKey(view workspace.View, needs Needs) string {
	return packages.Key(view.Root, view.Folder(), view.Mode, packages.Texts(needs.Requirements))
}
