// Package executor is the stage's own side: it makes the system calls that it is sent, and decides nothing.
//
// Go cannot run code between fork and exec, so a parent runs its own binary again with [Env] set, and this package's
// init takes over. From then on it never enters Go's runtime. So it may fork, and the child goes on as a stage of its
// own. The package imports only syscall, which puts its init ahead of every large library's.
//
// The shim's gb_template.py reads the same format.
package executor

const (
	// Env marks a process as a stage.
	Env = "GLOVEBOX_STAGE"
	// GivenFD is the socket that a stage is started with. It moves that to FD, which closes on exec.
	GivenFD, FD = 3, 10
	// MaxFDs is how many descriptors can come with a script, or go back with its report.
	MaxFDs = 16
	// Capacity bounds a script.
	Capacity = 16 << 20
)

// A stage's memory begins with two control messages, whose descriptors are at ReceivedAt and ReturnedAt. The script
// follows at HeaderAt: a [Header], data, the calls, and a list of the words that are pointers. Every place is given as
// an offset into this memory, and the stage adds its address to each pointer.
const (
	ReceivedAt = 16
	ReturnedAt = ReceivedAt + 4*MaxFDs + 16
	HeaderAt   = ReturnedAt + 4*MaxFDs
)

// A Header says where the parts of a script begin, and how many descriptors it returns. Adopted, unless it is zero, is
// the pid of a process that is to count as the stage's latest child.
type Header struct{ Calls, Pointers, End, Returned, Adopted uintptr }

// A Call is one system call. A clone ends the script in the parent, which sends no report of it.
type Call struct {
	Number uintptr
	Args   [6]uintptr
	// Loads has a bit for each argument that is the place of a 32-bit value, and not the value itself.
	Loads uint16
	// Repeat, unless it is zero, has the call made until it fails.
	Repeat uint16
	// Store, unless it is zero, is the place for the result.
	Store uint32
	// Tolerated has a bit for each errno that does not end the script.
	Tolerated uint64
}

// A Report is what a stage says at the end of a script, or of its latest child, or of both. Flags are 0 or 1.
type Report struct {
	// Answer says that a script has ended. If it has failed, Errno is that of the call with the index Failed.
	Answer, Errno, Failed int64
	// Ended says that the latest child has, with the wait status Status.
	Ended, Status int64
	// Children says that the stage still has some. Those that it has reaped used Microseconds of processor time
	// together, and the largest had Kilobytes of memory.
	Children, Microseconds, Kilobytes int64
}
