// Package policy decides what a call may do. Its decisions are pure: they look
// at no file and no network, and each refusal carries its reason.
package policy

import (
	"cmp"
	"fmt"
	"time"
)

// A Policy is the operator's choices. The zero value of each field but
// Workspace is its default.
type Policy struct {
	// Workspace is the folder in which programs work.
	Workspace string
	// Mode is WorkspaceWrite by default. MaxMode is the ceiling for escalations
	// and for a host application's modes; by default there is none.
	Mode, MaxMode Mode
	// MaxModeImplied says that the operator set no ceiling, and that MaxMode is only the widest that the backend has.
	MaxModeImplied bool

	// Read and Write are more paths that programs see. Write paths are writable
	// only under WorkspaceWrite.
	Read, Write []string
	// Hide lists paths, absolute or relative to the workspace, that programs
	// can neither read nor change.
	Hide []string
	// Env holds NAME=value pairs for programs.
	Env []string

	Network Network
	// NoProgramNetwork keeps Network's rules for http_request alone.
	NoProgramNetwork bool

	// FullEnforcement refuses a run whose enforcement would be partial, or none.
	FullEnforcement bool
	// Memory (bytes), CPUs and Pids bound one run. A backend that cannot enforce
	// one that is set here refuses to run; one that cannot enforce a default
	// (2 GiB, all, 512) reports partial enforcement.
	Memory int64
	CPUs   float64
	Pids   int
	// WholeAgent raises those defaults, for a run that is an agent with all that it starts.
	WholeAgent bool
	// Disk bounds the bytes that one run adds to the writable paths. For a tenant it
	// bounds the whole workspace. There is no default.
	Disk int64

	// Timeout is for a call that names none (1 minute). MaxTimeout caps the one
	// that a call names (10 minutes).
	Timeout, MaxTimeout time.Duration
}

// Limits returns the memory and process limits, with defaults filled in.
func (p Policy) Limits() (memory int64, pids int) {
	if p.WholeAgent {
		return cmp.Or(p.Memory, 8<<30), cmp.Or(p.Pids, 4096)
	}
	return cmp.Or(p.Memory, 2<<30), cmp.Or(p.Pids, 512)
}

// TimeoutFor returns the timeout of a call that asked for one, or for zero.
func (p Policy) TimeoutFor(asked time.Duration) time.Duration {
	limit := cmp.Or(p.MaxTimeout, max(p.Timeout, 10*time.Minute))
	return min(cmp.Or(asked, p.Timeout, time.Minute), limit)
}

// Lower returns mode, or the ceiling if that is narrower. An empty mode is the policy's.
func (p Policy) Lower(mode Mode) Mode {
	mode = cmp.Or(mode, p.Mode, WorkspaceWrite)
	if p.MaxMode != "" && mode.Wider(p.MaxMode) {
		return p.MaxMode
	}
	return mode
}

// CheckEscalation decides whether a person may be asked to widen one call.
func (p Policy) CheckEscalation(from, to Mode) Verdict {
	switch {
	case !to.Wider(from):
		return Verdict{Reason: fmt.Sprintf("%s is not wider than the current mode, %s; leave out sandbox_permissions "+
			"and justification", to, from)}
	case p.Lower(to) != to:
		return Verdict{Reason: fmt.Sprintf("%s is above the ceiling, %s, which only the operator can raise "+
			"(--max-mode)", to, p.MaxMode)}
	}
	return Verdict{Allowed: true}
}
