// Package stage turns a fresh process into a sandbox.
//
// Go cannot run code between fork and exec, so the parent runs its own binary
// again with [Env] set. This package's init then takes over, reads a [Plan] from
// descriptor [FD], carries it out and execs the program. The descriptor closes
// on success; a failure is written to it first.
//
// The package imports nothing that needs more than syscall. That puts its init
// ahead of every large library's, and is why it does its own encoding.
package stage

const (
	// Env marks a process as a stage.
	Env = "GLOVEBOX_STAGE"
	// FD is the stage's end of a socket pair.
	FD = 3
	// Host is where the host's root is, from Enter to Detach.
	Host = "/.host"
)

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
	Seal     Op = "seal"     // make the one mount at Path read-only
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

// sizeBytes come before a plan, and give its size.
const sizeBytes = 4

// Encode returns p as the stage reads it.
func (p Plan) Encode() []byte {
	b := appendNumber(make([]byte, sizeBytes, 1<<14), uint64(len(p.Steps)))
	for _, s := range p.Steps {
		b = appendStrings(b, []string{string(s.Op), s.Path, s.Source, s.Data})
		b = appendNumber(appendNumber(b, s.N), s.M)
	}
	b = appendStrings(appendStrings(appendStrings(b, p.Programs), p.Argv), p.Env)
	size := len(b) - sizeBytes
	b[0], b[1], b[2], b[3] = byte(size>>24), byte(size>>16), byte(size>>8), byte(size)
	return b
}

func appendNumber(b []byte, n uint64) []byte {
	for ; n >= 0x80; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n))
}

func appendStrings(b []byte, list []string) []byte {
	b = appendNumber(b, uint64(len(list)))
	for _, s := range list {
		b = append(appendNumber(b, uint64(len(s))), s...)
	}
	return b
}

// decode undoes Encode, less the size. It panics on a plan that was cut short, so that half a
// plan never runs.
func decode(data string) Plan {
	d := decoder{data}
	steps := make([]Step, d.number())
	for i := range steps {
		text := d.strings()
		steps[i] = Step{Op(text[0]), text[1], text[2], text[3], d.number(), d.number()}
	}
	return Plan{steps, d.strings(), d.strings(), d.strings()}
}

type decoder struct{ rest string }

func (d *decoder) number() (n uint64) {
	for shift := 0; ; shift += 7 {
		b := d.rest[0]
		d.rest = d.rest[1:]
		n |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return n
		}
	}
}

func (d *decoder) strings() []string {
	list := make([]string, d.number())
	for i := range list {
		n := d.number()
		list[i], d.rest = d.rest[:n], d.rest[n:]
	}
	return list
}

// A Failure says which step failed and why. A Step past the last is the exec.
type Failure struct {
	Step  int
	Errno uintptr
}

func (f Failure) encode() []byte {
	return appendNumber(appendNumber(nil, uint64(f.Step)), uint64(f.Errno))
}

// DecodeFailure reads what a stage wrote before it gave up.
func DecodeFailure(report []byte) Failure {
	d := decoder{string(report)}
	return Failure{int(d.number()), uintptr(d.number())}
}
