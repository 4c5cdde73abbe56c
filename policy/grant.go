package policy

import "fmt"

// CheckGrant decides whether a person may be asked to add paths, and with net hosts, to one call. They may be anywhere,
// so any ceiling that the operator set forbids it.
func (p Policy) CheckGrant(net bool) Verdict {
	switch {
	case p.Lower(DangerFullAccess) != DangerFullAccess && !p.MaxModeImplied:
		return Verdict{Reason: fmt.Sprintf("the ceiling is %s (--max-mode), so only the operator can add to a sandbox",
			p.MaxMode)}
	case net && p.NoProgramNetwork:
		return Verdict{Reason: "programs have no network under --program-net=false"}
	}
	return Verdict{Allowed: true}
}
