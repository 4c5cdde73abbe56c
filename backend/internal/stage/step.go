// Package stage describes confinement as data, and has it carried out.
//
// A list of [Step] is compiled into a [Script] of system calls, and sent over a [Conn] to a stage: a process of
// package executor, which makes the calls. A stage becomes a sandbox's first process by exec. Or it forks, which is
// how a template makes its sandboxes; see [Interior].
package stage

// Host is where the host's root is, from Enter to Detach.
const Host = "/.host"

// An Op is a kind of step. Its comment names the fields that it uses.
type Op string

// The ops.
const (
	Enter    Op = "enter"    // move to an empty root
	Mkdir    Op = "mkdir"    // Path, with mode N
	Create   Op = "create"   // Path, holding Data, with mode N
	Link     Op = "link"     // Path, pointing to Data
	Mount    Op = "mount"    // a new Source filesystem at Path, with options Data and MS_ flags N
	Bind     Op = "bind"     // Source and all below it at Path, with MOUNT_ATTR_ flags N
	Seal     Op = "seal"     // make the mount at Path read-only, and with N set to AT_RECURSIVE those below it
	Write    Op = "write"    // Data to the existing file Path
	Detach   Op = "detach"   // let go of the host's root
	Hostname Op = "hostname" // Data
	Loopback Op = "loopback" // bring it up
	Unshare  Op = "unshare"  // CLONE_ flags N
	Rlimit   Op = "rlimit"   // resource N, to M
	Prctl    Op = "prctl"    // option N, to M
	Inherit  Op = "inherit"  // leave descriptor N open for the program
	Ruleset  Op = "ruleset"  // begin Landlock rules that handle access N and scopes M
	Allow    Op = "allow"    // Landlock access N below Path
	Ungroup  Op = "ungroup"  // leave all supplementary groups
	Keep     Op = "keep"     // capability N, which is below 32, through Become
	Become   Op = "become"   // uid N and gid M, with no capabilities
	Restrict Op = "restrict" // enforce the Landlock rules
	Seccomp  Op = "seccomp"  // the BPF program Data
	Cover    Op = "cover"    // Path with Source, neither of which a program can have touched
	Unseal   Op = "unseal"   // make the one mount at Path writable again
	Lift     Op = "lift"     // take a copy of the mounts at Source
	Place    Op = "place"    // the earliest copy that is left, at Path
)

// A Step is one thing for the stage to do.
type Step struct {
	Op                 Op
	Path, Source, Data string
	N, M               uint64
}

// A Plan is all that a stage does.
type Plan struct {
	Steps []Step
	// Programs are tried in order; the first that exists runs.
	Programs  []string
	Argv, Env []string
}
