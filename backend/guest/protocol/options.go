package protocol

import (
	"encoding/base64"
	"os"
	"runtime"
	"slices"
)

// The variables that address a guest all begin with Prefix, and programs inherit none of them.
const (
	Prefix = "GLOVEBOX_GUEST"
	// OptionsEnv holds the encoded [Options]. It is also what makes glovebox's binary a guest.
	OptionsEnv = Prefix
	// ProgramPrefix comes before the name of each variable that is meant for programs.
	ProgramPrefix = Prefix + "_ENV_"
	// ImagePrefix comes before the name of each variable of the image that was kept from the guest.
	ImagePrefix = Prefix + "_IMAGE_"

	// PythonEnv is the interpreter's path, or its name on PATH. The default is python3.
	PythonEnv = Prefix + "_PYTHON"
	// CompiledEnv names a file that has the shim's bytecode.
	CompiledEnv = Prefix + "_COMPILED"
	// SocketEnv, if set, says that stdin is a Unix socket which carries the link both ways, with descriptors.
	SocketEnv = Prefix + "_SOCKET"
	// SealEnv, if set, makes the guest close IP sockets with a seccomp filter before anything else runs.
	SealEnv = Prefix + "_SEAL"
	// ProofEnv, if set, makes the guest first show that its Pod is cut off from the cluster.
	ProofEnv = Prefix + "_PROOF"
	// PrivateEnv is set where the sandbox has no mounts of its own, so that HOME and TMPDIR are all its scratch space.
	PrivateEnv = Prefix + "_PRIVATE"
	// CountersEnv lists, with colons between, the cgroup files that count memory
	// kills and refused forks, when they are not at /sys/fs/cgroup.
	CountersEnv = Prefix + "_COUNTERS"
	// MountsEnv lists every folder at or below which a mount is expected, for an engine that may add its own.
	// The paths have spaces between them, and are escaped as in /proc/self/mountinfo.
	MountsEnv = Prefix + "_MOUNTS"
	// TerminalEnv offers a terminal to a guest that cannot open one: the
	// number of its master's descriptor, a space, and the path of its other end.
	TerminalEnv = Prefix + "_TERMINAL"
	// TemplateEnv, if set, makes the guest that of a template. It starts the processes that sandboxes are forked
	// from, and then starts itself again with ForksEnv too, to serve those sandboxes.
	TemplateEnv = Prefix + "_TEMPLATE"
	ForksEnv    = Prefix + "_FORKS"
)

// Binary returns the path by which a process that runs on the host, or a wrapper of it, can start a guest. On Linux
// that is a descriptor which the backend provides, since the file may have been replaced, or a wrapper may hide it.
func Binary() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/fd/3", nil
	}
	return os.Executable()
}

// Threads is how many threads a guest has. A limit on processes must leave room for them. A guest needs
// about eight, and more on a busy machine, where Go makes one for each goroutine that is held up in a system call.
const Threads = 16

// Options are what a guest is told as it starts. They are the same for every program that it might be given.
// Paths are the sandbox's.
type Options struct {
	// Confined says that the sandbox is one of glovebox's, and not the host itself or another application's sandbox.
	Confined bool `cbor:",omitempty"`
	// Workspace holds what earlier programs may have written.
	Workspace string `cbor:",omitempty"`
	// Writable lists the writable mounts in which the guest makes the program's changes.
	Writable []string `cbor:",omitempty"`
	// HomeLasts says that HOME holds what earlier programs have left, and that other sandboxes may share it.
	HomeLasts bool `cbor:",omitempty"`
	// CargoConfig is for Cargo's file in HOME, since no variable can name its mirror.
	CargoConfig string `cbor:",omitempty"`
	// Writes and Connections say which of the program's calls are to stop for the guest. Writes includes Connections.
	Writes, Connections bool `cbor:",omitempty"`

	// Python starts an interpreter before the request comes, in the Environment that the request is expected to have.
	Python      bool        `cbor:",omitempty"`
	Environment Environment `cbor:",omitzero"`
	// Preload lists the modules that it imports meanwhile.
	Preload []string `cbor:",omitempty"`

	// MorePath lists folders to put at the end of programs' PATH.
	MorePath []string `cbor:",omitempty"`
	// Zone is the programs' time zone. The zero value means UTC.
	Zone Zone `cbor:",omitzero"`
}

// A Zone is a time zone.
type Zone struct {
	// Name, such as Asia/Tokyo, may be empty.
	Name string
	// Data is TZif data, or a rule in the syntax of TZ.
	Data string
}

// An Environment is where a program finds its libraries. Its paths may be empty.
type Environment struct {
	// Venv is a virtual environment to run in, as if it were activated.
	Venv string `cbor:",omitempty"`
	// Sources are the folders of the project's own modules. They come before Packages.
	Sources []string `cbor:",omitempty"`
	// Packages are folders of installed packages, in the order in which they are searched. They come before Venv's.
	Packages []string `cbor:",omitempty"`
}

// Equal reports whether programs would find the same libraries in both.
func (e Environment) Equal(other Environment) bool {
	return e.Venv == other.Venv && slices.Equal(e.Sources, other.Sources) && slices.Equal(e.Packages, other.Packages)
}

// IsZero reports whether a program has only the interpreter's own libraries.
func (e Environment) IsZero() bool { return e.Equal(Environment{}) }

// Variable returns the NAME=value pair that gives a guest these Options.
func (o Options) Variable() string {
	data, _ := encoding().Marshal(o)
	return OptionsEnv + "=" + base64.StdEncoding.EncodeToString(data)
}

// ParseOptions reads the value of OptionsEnv.
func ParseOptions(value string) (o Options, err error) {
	data, err := base64.StdEncoding.DecodeString(value)
	if err == nil {
		err = decoding().Unmarshal(data, &o)
	}
	return o, err
}
