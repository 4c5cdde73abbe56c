package sandbox

import (
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

const ignoresCase = "the workspace's filesystem ignores letter case, so hidden paths and secrets " +
	"can be reached by another spelling"

// A control is something that the operator may ask of a sandbox.
type control struct {
	name            string
	asked, enforced bool
}

// assess refuses a sandbox that lacks a control which the operator asked for, and otherwise says how complete its
// enforcement is.
func (s *Sandbox) assess() (enforcement string, err error) {
	p, info := s.launcher.config.Policy, s.Info()
	has := info.Guarantees
	if s.Aliased {
		has.Mounts, info.Advice = false, []string{"Here, " + ignoresCase + ".",
			"Keep secrets outside the workspace, or the workspace on a case-sensitive volume."}
	}
	confined := s.View.Confined()
	ours := confined && !s.wrapped

	if p.Disk > 0 && s.Unwatched != "" {
		info.Advice = append(slices.Clone(info.Advice), "Writes cannot be watched: "+s.Unwatched+".")
	}

	full := ours && has.Mounts && has.Processes && has.Memory && has.Pids && !s.needsMounts()
	var lacking []string
	for _, c := range []control{
		{"the " + string(s.View.Mode) + " mode", ours, has.Files && has.Network},
		{"a full boundary (--full-enforcement)", p.FullEnforcement, full},
		{"--memory", p.Memory > 0, has.Memory},
		{"--cpus", p.CPUs > 0, has.CPUs},
		{"--pids", p.Pids > 0, has.Pids},
		{"--disk", p.Disk > 0 && (s.View.Writable() || !s.View.Confined()), s.Watched},
		{
			"hidden or read-only paths inside the workspace (--hide, --read, or glovebox's own config and state)",
			s.View.Overrides(s.spec.Mounts), has.Mounts,
		},
		{
			"gated network for programs (--allow-net, --public-net all; " +
				"--program-net=false keeps the rules for http_request alone)",
			confined && !s.launcher.closed(), s.Proxy && has.Loopback,
		},
		{"--publish", confined && len(s.launcher.config.Publish) > 0, s.hasOwnLoopback()},
	} {
		if c.asked && !c.enforced {
			lacking = append(lacking, c.name)
		}
	}
	switch {
	case len(lacking) > 0:
		advice := append(slices.Clone(info.Advice),
			"Drop the setting or choose another --backend; glovebox doctor shows what each enforces.")
		return "", refusal.Denied.Errorf("the %s backend cannot enforce %s here, so nothing was run. %s",
			info.Name, strings.Join(lacking, ", or "), strings.Join(advice, " "))
	case !confined:
		return "none", nil
	case full:
		return "full", nil
	}
	return "partial", nil
}

// notes say where the sandbox falls short of what was asked for, though not by enough for a refusal.
func (s *Sandbox) notes() []string {
	notes := slices.Clone(s.View.Notes)
	if s.wrapped {
		notes = append(notes, "sandbox: partial enforcement; glovebox has no backend here, so only the host "+
			"application's sandbox confines file writes")
	} else if s.Aliased && !s.launcher.warnedOfCase.Swap(true) {
		notes = append(notes, "sandbox: partial enforcement; "+ignoresCase)
	}
	if s.Inaccessible {
		notes = append(notes, "sandbox: "+client.InaccessibleAdvice)
	}
	return notes
}
