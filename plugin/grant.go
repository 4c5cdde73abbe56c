package plugin

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxGrants is the "max" of each list in an Allow.
const maxGrants = 20

// Allow is what one call asks to have added to its sandbox. A person must approve it.
type Allow struct {
	Read  []string `json:"read" max:"20"`
	Write []string `json:"write" max:"20"`
	Net   []string `json:"net" max:"20"`
}

func (a Allow) empty() bool { return len(a.Read)+len(a.Write)+len(a.Net) == 0 }

// grant adds what the request asks for to a plan, and describes each addition for the person who must approve it.
func (c *invocation) grant(p *plan) error {
	if p.allow.empty() || !p.view.Confined() {
		return nil
	}
	if verdict := c.session.config.Policy.CheckGrant(len(p.allow.Net) > 0); !verdict.Allowed {
		return refusal.Denied.Errorf("%s", verdict.Reason)
	}
	// Writes come first, since a read of what they open adds nothing.
	for i, path := range slices.Concat(p.allow.Write, p.allow.Read) {
		g, err := p.view.CheckGrant(path, i < len(p.allow.Write))
		if err == nil && g.Path != "" {
			p.view, err = p.view.Granting(g)
			p.grants = append(p.grants, describeGrant(g))
		}
		if err != nil {
			return err
		}
	}
	var rules []policy.Rule
	for _, text := range p.allow.Net {
		rule, err := policy.ParseRule(text)
		if err != nil {
			return refusal.Invalid.Wrap(err)
		}
		rules, p.grants = append(rules, rule), append(p.grants, "connect to "+rule.String())
	}
	if rules != nil {
		p.launcher = p.launcher.Allowing(rules)
	}
	return nil
}

func describeGrant(g workspace.Grant) string {
	text := fmt.Sprintf("read %q", g.Path)
	if g.Write {
		text = fmt.Sprintf("write %q", g.Path)
	}
	if g.Warning != "" {
		text += " (" + g.Warning + ")"
	}
	return text
}

// An offer gathers the allow argument with which a call would get past its denials. It starts from the call's own.
type offer struct {
	Allow
	view  workspace.View
	grown bool
}

func newOffer(view workspace.View, net []string) *offer {
	o := &offer{Allow: Allow{Net: slices.Clone(net)}, view: view}
	for _, g := range view.Grants() {
		o.addGrant(g)
	}
	o.grown = false
	return o
}

func (o *offer) add(list *[]string, item string) {
	// What a marker could not hold as it is, a model could not send back.
	fits := len(plainjson.Must(o.Allow))+len(item) < result.MaxNote/2 && inert.LineOf(item, result.MaxNote) == item
	if fits && len(*list) < maxGrants && !slices.Contains(*list, item) {
		*list, o.grown = append(*list, item), true
	}
}

func (o *offer) addGrant(g workspace.Grant) {
	if g.Write {
		o.add(&o.Write, g.Named)
	} else {
		o.add(&o.Read, g.Named)
	}
}

func (o *offer) addDenial(denial result.Denial, write bool) {
	path := denial.Target
	// A new file in a protected folder often has a name that the next run will not use.
	for dir := path; !hostpath.Exists(denial.Target) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if strings.HasSuffix(denial.Reason, "--write "+inert.Word(dir)) {
			path = dir
		}
	}
	// The gate names that flag only if a rule would help.
	if denial.Kind == result.NetworkDenial && strings.Contains(denial.Reason, "--allow-net ") {
		o.add(&o.Net, denial.Target)
	} else if denial.Kind == result.FileDenial {
		if g, ok := o.view.GrantFor(path, write); ok {
			o.addGrant(g)
		}
	}
}

func (o *offer) text() string {
	if !o.grown {
		return ""
	}
	lists := map[string][]string{"read": o.Read, "write": o.Write, "net": o.Net}
	maps.DeleteFunc(lists, func(_ string, list []string) bool { return len(list) == 0 })
	return string(plainjson.Must(lists))
}

func (c *invocation) canGrant() bool {
	return c.Approve != nil && c.session.config.Policy.CheckGrant(false).Allowed
}

// offerFor returns the allow argument that would get a run past its denials, or "" if none would or could be approved.
func (c *invocation) offerFor(ready prepared, exit sandbox.Exit, denials []result.Denial) string {
	if len(denials) == 0 || !c.canGrant() {
		return ""
	}
	view := ready.box.View
	o := newOffer(view, ready.net)
	for _, denial := range denials {
		write := view.Granted(denial.Target) || slices.ContainsFunc(exit.Refusals, func(r protocol.Refusal) bool {
			return view.Unaliased(hostpath.FromGuest(r.Path)) == denial.Target
		})
		// The host's folder would take the place of the image's.
		inImage := !ready.box.OnHostPython() && slices.ContainsFunc(systemFolders, func(folder string) bool {
			return hostpath.Within(folder, denial.Target)
		})
		if !inImage {
			o.addDenial(denial, write)
		}
	}
	return o.text()
}

var systemFolders = []string{"/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/var/lib"}
