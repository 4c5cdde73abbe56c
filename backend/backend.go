// Package backend defines how glovebox starts a confined process.
//
// A backend knows nothing of Python, policy or the guest's protocol. It turns
// a [Spec] into a sandbox and hands back the stdin and stdout of the sandbox's
// first process. Package conformance checks an implementation against the
// rules written here.
//
// What only some backends or processes can do is an optional interface, which a
// caller asks for with a type assertion: [Pooled], [Spare] and [Forker].
package backend

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// A Backend starts sandboxes. It is safe for concurrent use. Its type need not
// be comparable, so it must not be used with == or as a map's key.
//
// A sandbox holds one process and its descendants, and is used once. Its
// process has no capabilities and cannot gain any, runs under a seccomp filter,
// and starts in "/". It sees a read-only system, the Spec's mounts, and a
// private, writable, executable /tmp, HOME and /dev/shm. "localhost" resolves,
// and the user has a passwd entry. Whatever a backend cannot provide, it leaves
// out of its [Guarantees].
//
// The process exits when its stdin closes. A backend must make that happen when
// this process dies, and must then free the sandbox unaided or, failing that,
// the next time that it is used.
type Backend interface {
	// Check reports what a sandbox on image would get here. It downloads and
	// builds nothing: if Start would have to, it returns an error that wraps
	// ErrNoImage. Any other error says what is missing and how to mend it.
	Check(ctx context.Context, image string) (Info, error)

	// Start starts a sandbox, fetching its image first if need be. It leaves
	// nothing behind when it fails. Once it has returned, ctx has no effect on
	// the sandbox. A limit that cannot be enforced is no error: it is missing
	// from the Process's Info, and the caller decides whether to go on.
	Start(ctx context.Context, spec Spec) (Process, error)
}

// A Process is the first process of a sandbox. Write feeds its stdin and Read
// drains its stdout; one of each may run at a time, beside any other method.
type Process interface {
	io.ReadWriter

	// Socket returns the Unix socket that Read and Write use, if the process is a guest
	// with which descriptors can be exchanged, and otherwise nil.
	Socket() *os.File

	// Info describes this sandbox as it was really made.
	Info() Info

	// Cause says why the process ended. Call it after Read has failed and
	// before Close. It wraps ErrOutOfMemory if the memory limit took the whole
	// sandbox; otherwise it quotes the end of the process's stderr.
	Cause() error

	// Close kills every process in the sandbox, waits until they are gone,
	// frees everything and unblocks Read and Write. It may be called twice.
	// An error means that something may be left, and should be reported.
	Close() error
}

// Pooled is a Backend that can start sandboxes before they are asked for, as a [Pool] does.
type Pooled interface {
	Backend

	// Warm prepares sandboxes for spec in the background, and returns at once.
	Warm(spec Spec)

	// Unpooled returns a Backend that starts the same sandboxes and prepares
	// none, for a Spec that will not be asked for again.
	Unpooled() Backend
}

// A Spare is a Process that was started before it was asked for. It may have
// died while it waited, which says nothing about the next one: a caller that
// finds it dead, and has sent it no work, should start another.
type Spare interface {
	Process

	// Spare returns the time at which the sandbox was started.
	Spare() time.Time
}

// A Forker is a Backend that can pay for a start once, and then make sandboxes
// by forking. A [Pool] does that if it is asked to.
type Forker interface {
	Backend

	// Template starts the process that sandboxes of a Forkable spec are forks of.
	// An error says why that cannot be done here, and does not mean that Start would fail.
	Template(ctx context.Context, spec Spec) (Template, error)
}

// A Template makes sandboxes for one Spec. It is safe for concurrent use.
//
// It never runs a caller's code or reads a mount. Its forks do share what it
// has in memory, so it must not serve callers who are to be kept apart.
type Template interface {
	// Fork returns a sandbox with the same Guarantees as one from Start. It shows the
	// files that the mounts' paths named when the Template started. If the Template
	// dies, so do its forks, and Fork fails.
	Fork(ctx context.Context) (Process, error)

	// Close makes Fork fail. The Template ends once all its forks have been closed.
	Close() error
}

var (
	// ErrNoImage means that the backend works but the image is not here yet.
	ErrNoImage = errors.New("the image is not here yet")
	// ErrOutOfMemory means that the memory limit killed a whole sandbox.
	ErrOutOfMemory = errors.New("the sandbox ran out of memory")
)

// Info describes a backend or one of its sandboxes.
type Info struct {
	// Name is the backend's name, as results show it.
	Name string
	// Detail tells a person what does the work, such as "Docker 28.2, runc".
	Detail string
	// ImageID changes whenever the files of the image do. It is a digest, or
	// for the host's Python whatever identifies that installation.
	ImageID string
	// Python is the path of the host's interpreter, if that is what runs.
	Python string

	Guarantees Guarantees
	// Advice has a sentence for each thing that is missing: its cause and fix.
	Advice []string
}

// Guarantees lists what a sandbox enforces.
type Guarantees struct {
	// Files: of the host's files, only system folders and the mounts can be
	// read, and only writable mounts can be changed.
	Files bool `json:"files"`
	// Mounts: each mount is a mount point, so it cannot be renamed or removed,
	// and it overrides the mount that it lies in. /tmp and /dev/shm are private.
	Mounts bool `json:"mounts"`
	// Network: no packet reaches the host or anything beyond it.
	Network bool `json:"network"`
	// Loopback: the sandbox has a loopback interface of its own. Programs can
	// be given gated network only through one. For names to resolve, any port
	// must be free to listen on, and /etc/resolv.conf must name 127.0.0.53.
	Loopback bool `json:"loopback"`
	// Processes: the host's processes cannot be seen or signalled, and no
	// process can outlive the sandbox, whatever it does.
	Processes bool `json:"processes"`

	// Changes: a process can install a seccomp filter with a listener, and read
	// the memory of its descendants. That is how glovebox learns of each write.
	Changes bool `json:"changes"`

	// Memory, CPUs, Pids: the limit of that name holds.
	Memory bool `json:"memory"`
	CPUs   bool `json:"cpus"`
	Pids   bool `json:"pids"`
}
