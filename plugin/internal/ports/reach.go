package ports

import (
	"slices"

	"github.com/glovebox-sh/glovebox/policy"
)

// A Reach is what a run may do. Whoever can talk to a server can often make it act, as a build daemon or a debugger
// does, so a run is led only to servers that may do no more than it.
type Reach struct {
	Mode policy.Mode
	// Grants are the flags that widen the mode, such as "--read /data", and Limits those that narrow it.
	Grants, Limits []string
}

// beyond returns something that r may do and other may not, or "".
func (r Reach) beyond(other Reach) string {
	if other.Mode == policy.DangerFullAccess {
		return ""
	}
	if r.Mode.Wider(other.Mode) {
		return "runs under " + string(r.Mode)
	}
	for _, grant := range r.Grants {
		if !slices.Contains(other.Grants, grant) {
			return "has " + grant
		}
	}
	for _, limit := range other.Limits {
		if !slices.Contains(r.Limits, limit) {
			return "is not held to " + limit
		}
	}
	return ""
}
