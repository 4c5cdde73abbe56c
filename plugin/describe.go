package plugin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/policy"
)

// A setting is what a tool's description depends on.
type setting struct {
	*Session
	// scoped says that each call's Scope will set the mode and the workspace.
	scoped bool
	// version is Python's, if it is known.
	version string
}

func (s *Session) pythonVersion(ctx context.Context, scoped bool) string {
	if version := s.sandboxes.Version(); version != "" || s.config.Tenant != "" || ctx.Err() != nil {
		return version
	}
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return ""
	}
	defer leave()
	view := s.workspace.Empty()
	if !scoped {
		// With the View that calls will have, a spare can answer.
		if view, err = s.view(nil, s.config.Policy.Lower("")); err != nil {
			return ""
		}
	}
	box, err := s.sandboxes.Open(ctx, view, nil, &protocol.Environment{})
	if err != nil {
		return ""
	}
	defer box.Release()
	return box.Version
}

// unconfined reports whether every program runs on the host.
func (s setting) unconfined() bool {
	return !s.scoped && s.config.Policy.Lower("") == policy.DangerFullAccess
}

// where says where a program runs.
func (s setting) where() string {
	if s.unconfined() {
		return "on the host, unconfined,"
	}
	return "in a fresh sandbox"
}

// runner returns a Tool that runs programs, with these sentences as its description.
func (s setting) runner(sentences ...string) Tool {
	p := s.config.Policy
	sealed := sandbox.Network(p).ForPrograms().Closed()
	sentences = slices.DeleteFunc(sentences, func(sentence string) bool { return sentence == "" })
	return Tool{
		Description: strings.Join(sentences, " "),
		OpenWorld:   !sealed || p.Lower("") == policy.DangerFullAccess,
		ReadOnly:    sealed && !s.scoped && p.Lower(policy.DangerFullAccess) == policy.ReadOnly,
	}
}

// pointTo returns text, which sends a model to another tool, if the model is sure to have that tool by that name.
// A host application may rename tools, or leave some out.
func (s setting) pointTo(tool, text string) string {
	if s.scoped {
		return ""
	}
	return s.ifOffered(tool, text)
}

// surroundings says what a program can reach and install, and how long it may take.
func (s setting) surroundings() string {
	return s.confinement() + " " + s.environments.Describe() + " " + s.timeouts()
}

// sharedSurroundings spares a model from reading them again, if python's description has them.
func (s setting) sharedSurroundings() string {
	return cmp.Or(s.pointTo("python", "Files, network, packages and timeouts are as for python."), s.surroundings())
}

// confinement says which files and hosts a program can reach.
func (s setting) confinement() string {
	network := "It has no network."
	if !s.config.Policy.Network.Closed() {
		network = "It has no network" + s.ifOffered("http_request", "; use http_request") + "."
	}
	if rules := sandbox.Network(s.config.Policy).ForPrograms(); !rules.Closed() {
		network = "Its TCP clients can reach " + reach(rules) + "."
	}
	switch {
	case s.unconfined():
		return "It can reach all that the user can."
	case s.scoped:
		return "It sees only the session's workspace, and writes there if the session's mode allows; /tmp is private " +
			"and discarded. " + network + " Under danger-full-access it runs on the host instead."
	case s.config.Policy.Lower("") == policy.ReadOnly:
		return fmt.Sprintf("Mode read-only: it can read the workspace (%s) and write only to a private /tmp, which is "+
			"discarded. %s", s.workspace.Root, network)
	}
	return fmt.Sprintf("Mode workspace-write: it can read and write the workspace (%s), except git hooks and "+
		"agents' and editors' settings; /tmp is private and discarded. %s", s.workspace.Root, network)
}

func (s setting) timeouts() string {
	p := s.config.Policy
	return fmt.Sprintf("Timeout %dms by default, %dms at most.",
		p.TimeoutFor(0).Milliseconds(), p.TimeoutFor(math.MaxInt64).Milliseconds())
}

func reach(network policy.Network) string {
	switch {
	case network.Public == policy.PublicNone:
		return "only " + ruleList(network.Allow)
	case len(network.Allow) == 0:
		return "public hosts, but no private or local address"
	}
	return "public hosts, and " + ruleList(network.Allow)
}

func ruleList(rules []policy.Rule) string {
	var names []string
	for _, rule := range rules[:min(len(rules), 10)] {
		names = append(names, rule.String())
	}
	if len(rules) > len(names) {
		names = append(names, fmt.Sprintf("%d more", len(rules)-len(names)))
	}
	return strings.Join(names, ", ")
}
