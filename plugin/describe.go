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

// A describer writes the sentences of tools' descriptions, for one session's configuration.
type describer struct {
	*Session
	// scoped says that each call's Scope will set the mode and the workspace.
	scoped bool
	// version is Python's, if it is known.
	version string
}

// PythonVersion returns the version for [Session.Tools], and starts a sandbox to learn it if no call has told it. It
// returns "" if that fails, or for a tenant, who starts no sandbox without being admitted.
func (s *Session) PythonVersion(ctx context.Context, scoped bool) string {
	if version := s.sandboxes.Version(); version != "" || s.config.Tenant != "" {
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
func (s describer) unconfined() bool {
	return !s.scoped && s.config.Policy.Lower("") == policy.DangerFullAccess
}

// where says where a program runs.
func (s describer) where() string {
	if s.unconfined() {
		return "on the host, unconfined,"
	}
	return "in a fresh sandbox"
}

// programTool returns a Tool that runs programs, with these sentences as its description.
func (s describer) programTool(sentences ...string) Tool {
	p := s.config.Policy
	sealed := sandbox.Network(p).ForPrograms().Closed()
	sentences = slices.DeleteFunc(sentences, func(sentence string) bool { return sentence == "" })
	return Tool{
		Description: strings.Join(sentences, " "),
		OpenWorld:   !sealed || p.Lower("") == policy.DangerFullAccess,
		ReadOnly:    sealed && !s.scoped && p.Lower(policy.DangerFullAccess) == policy.ReadOnly,
	}
}

// referTo returns text, which sends a model to another tool, if the model is sure to have that tool by that name.
// A host application may rename tools, or leave some out.
func (s describer) referTo(tool, text string) string {
	if s.scoped {
		return ""
	}
	return s.ifOffered(tool, text)
}

// limits says what a program can reach and install, and how long it may take.
func (s describer) limits() string {
	return s.confinement() + " " + s.environments.Describe() + " " + s.timeouts()
}

// limitsOnce is limits, or a reference to python's description if that has them, so that a model reads them once.
func (s describer) limitsOnce() string {
	return cmp.Or(s.referTo("python", "Files, network, packages and timeouts are as for python."), s.limits())
}

// confinement says which files and hosts a program can reach.
func (s describer) confinement() string {
	network := "It has no network."
	if !s.config.Policy.Network.Closed() {
		network = "It has no network" + s.ifOffered("http_request", "; use http_request") + "."
	}
	if rules := sandbox.Network(s.config.Policy).ForPrograms(); !rules.Closed() {
		network = "Its TCP clients can reach " + describeNetwork(rules) + "."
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

func (s describer) timeouts() string {
	p := s.config.Policy
	return fmt.Sprintf("Timeout %dms by default, %dms at most.",
		p.TimeoutFor(0).Milliseconds(), p.TimeoutFor(math.MaxInt64).Milliseconds())
}

// describeNetwork names the hosts that a network policy allows.
func describeNetwork(network policy.Network) string {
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
