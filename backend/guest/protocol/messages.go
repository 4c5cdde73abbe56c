package protocol

import "time"

// Hello asks the guest what it is and what it sees. The answer is a Welcome.
type Hello struct {
	Paths []Path `cbor:",omitempty"`
	// Python waits for the interpreter that was started ahead, unless it is in an Environment, and has it described.
	Python bool `cbor:",omitempty"`
	// Probe has one started to be described, in place of any other.
	Probe bool `cbor:",omitempty"`
}

// A Path is one that the host wants looked at.
type Path struct {
	_      struct{} `cbor:",toarray"`
	Name   string
	Hidden bool
}

// A Welcome answers a Hello.
type Welcome struct {
	// Error says why this sandbox is of no use.
	Error string `cbor:",omitempty"`
	// Files has what is at each of the Hello's paths.
	Files []File `cbor:",omitempty"`
	// Inaccessible says that programs may not list the workspace.
	Inaccessible bool `cbor:",omitempty"`
	// Foreign is a mount that the backend did not expect.
	Foreign string `cbor:",omitempty"`
	// Proxy says that programs are offered one.
	Proxy bool `cbor:",omitempty"`
	// Writes and Connections say which calls stop for the guest.
	Writes, Connections bool `cbor:",omitempty"`
	// Untrapped says why calls cannot be stopped, although the Options ask for that.
	Untrapped string `cbor:",omitempty"`
	// Racy says that there is no Landlock to back the guest's decisions on writes.
	Racy bool `cbor:",omitempty"`
	// Python is set if it was asked for and could be had. NoPython is the name of one that is missing.
	Python   Python `cbor:",omitzero"`
	NoPython string `cbor:",omitempty"`
}

// A File is what the guest found at a path. It is zero if there was nothing.
type File struct {
	_                 struct{} `cbor:",toarray"`
	Device, Inode     uint64
	ModTime           int64
	Mounted, Writable bool
	// Content is, for a path that should be hidden, the size of the file or the number of entries that it shows.
	Content int64
	// Share is the same, and not empty, for mounts that each show their own part of one tree.
	Share string
}

// Python describes the sandbox's own interpreter.
type Python struct {
	// Version is such as 3.13.5.
	Version string
	// Sites are its folders of packages.
	Sites []string
}

// Start runs a program: Argv, Shell or Module if one of those is set, and otherwise Source.
type Start struct {
	// Source is Python. File, if set, is where it came from; otherwise it runs as if read from stdin.
	Source []byte `cbor:",omitempty"`
	File   string `cbor:",omitempty"`
	// Module is run as by python -m.
	Module string `cbor:",omitempty"`
	// Args follow the name of the File or Module in sys.argv.
	Args []string `cbor:",omitempty"`
	// Argv is a command, whose first word is looked up in the program's PATH.
	Argv []string `cbor:",omitempty"`
	// Shell is a command for bash -c, or for sh -c where there is no bash.
	Shell string `cbor:",omitempty"`

	Workdir     string      `cbor:",omitempty"`
	Environment Environment `cbor:",omitzero"`
	// CA is an authority for the program to trust, in PEM.
	CA []byte `cbor:",omitempty"`
	// Advise says that a model wrote the program, and would be helped by Failure.Habit.
	Advise bool `cbor:",omitempty"`
	// Buffered lets Python hold its stdout back as it does for any pipe, which makes printing several times
	// cheaper. It is flushed before a kill by the host, but not before a crash or a kill for memory.
	Buffered bool `cbor:",omitempty"`
	// Live says that output is read as it comes, so that a Python which the program starts must not hold any back.
	Live bool `cbor:",omitempty"`
	// TestRun, if set, runs the program for judging.
	TestRun *TestRun `cbor:",omitempty"`
	// Turn, if set, leaves the interpreter alive for another Start.
	Turn Turn `cbor:",omitempty"`

	// The client sets the rest, from what its caller connects to the program.
	Connected Connected `cbor:",omitzero"`
}

// IsCommand reports whether the program is other than Python that the shim runs.
func (s Start) IsCommand() bool { return len(s.Argv) > 0 || s.Shell != "" }

// Connected says what the host has for a program.
type Connected struct {
	// Input and Channel each ask for a Descriptor. Pipeline allows one for stdout, once there is a lot of it.
	Input, Channel, Pipeline bool `cbor:",omitempty"`
	// Terminal, if set, gives the program a controlling terminal, which takes the input and gives stdout.
	Terminal *Size `cbor:",omitempty"`
	// Network says that the host serves connections that use no proxy.
	Network bool `cbor:",omitempty"`
	// Hold has the guest listen ahead, on LocalPorts and for each name, since it cannot stop a connect.
	Hold       bool     `cbor:",omitempty"`
	LocalPorts []uint16 `cbor:",omitempty"`
	// Writes is for a guest that stops them.
	Writes Writes `cbor:",omitzero"`
}

// A TestRun runs a program for judging. In place of Workdir it has a new folder in the sandbox, with only Files.
type TestRun struct {
	// Files are the folder's, by relative paths with slashes.
	Files map[string][]byte `cbor:",omitempty"`
	// Part, in place of Source, names the module of the shim whose main is the program.
	Part string `cbor:",omitempty"`
	// CPU, unless it is zero, is the processor time after which the guest kills the program. Exit.CPU then passes it.
	CPU time.Duration `cbor:",omitempty"`
	// Stack, unless it is zero, is the limit on the program's stack in bytes.
	Stack int64 `cbor:",omitempty"`
	// InputFile makes stdin a regular file, so the program starts only once all its input has come.
	InputFile bool `cbor:",omitempty"`
	// Collect names the files to bring back from the folder.
	Collect []string `cbor:",omitempty"`
	// CollectNew also brings back every file that the program has made there.
	CollectNew bool `cbor:",omitempty"`
	// ReportAsleep asks for Asleep.
	ReportAsleep bool `cbor:",omitempty"`
}

// Asleep says that a TestRun's program has stopped using the processor, or has started again.
type Asleep struct{ Now bool }

// A Turn makes a Start one of many in the same sandbox, whose interpreter lasts from each to the next.
type Turn string

// The kinds of Turn. The first in a sandbox must be a Cell.
const (
	// Cell runs Source in the interpreter, as a notebook would.
	Cell Turn = "cell"
	// Pause runs nothing new. It carries what threads and children do, until it is interrupted.
	Pause Turn = "pause"
)

// InterruptGrace is how long a Cell has to end after an interrupt, before the guest kills the interpreter.
const InterruptGrace = 2 * time.Second

// A Size is that of a terminal, in characters. As a message it resizes the program's.
type Size struct{ Rows, Columns int }

// Signal sends the program's process group a signal.
type Signal struct{ Number int }

// Kill ends the program.
type Kill struct {
	// Stack asks for a Python program's stack first.
	Stack bool
	// Interrupt ends only the Turn, if that can be done within InterruptGrace.
	Interrupt bool
}

// Output is what the program wrote.
type Output struct {
	_      struct{} `cbor:",toarray"`
	Stderr bool
	Data   []byte
}

// A Descriptor comes with the far end of one of the program's.
type Descriptor struct{ Number int }

// The numbers of the descriptors that the host may be given.
const (
	Stdin   = 0
	Stdout  = 1
	Channel = 3
	// DirectLink is none of the program's: it is the socket of a [Direct].
	DirectLink = -1
)

// A Note is for the result.
type Note struct{ Text string }

// Bounds on the files that a run sends back.
const (
	MaxFigures        = 16
	MaxFigureBytes    = 8 << 20
	MaxCollected      = 16 << 20
	MaxCollectedFiles = 10000
)

// A Figure is part of a PNG. Figures come in order, each up to one byte past MaxFigureBytes.
type Figure struct {
	Number int
	Data   []byte
}

// Collected is part of a file that a TestRun asked for.
type Collected struct {
	Name string
	Data []byte
}

// An Exit is how a program ended. It comes last, once every other process in the sandbox is dead, unless Alive is set.
type Exit struct {
	// Code is the exit status, unless Signal is set.
	Code, Signal int `cbor:",omitempty"`
	// OutOfMemory says that the memory limit killed a process, even if the program then succeeded.
	// OutOfPids says that a program which failed had been refused a process or thread.
	OutOfMemory, OutOfPids bool `cbor:",omitempty"`
	// CPU and PeakMemory, in bytes, are those of the program and its descendants, without the guest.
	// The memory of several processes together is sampled, so a brief peak may be missed.
	CPU        time.Duration `cbor:",omitempty"`
	PeakMemory int64         `cbor:",omitempty"`
	// NotFound is the command for want of which the status is 127. One that exists but cannot be run gives 126.
	NotFound string `cbor:",omitempty"`
	// NoExec says that the command could not start because its file system is mounted noexec.
	NoExec bool `cbor:",omitempty"`
	// ReadInput says that a Python program with no input, or one of its descendants, tried to read some.
	ReadInput bool `cbor:",omitempty"`
	// Left names a process that the program had started in the background, and that was killed when it ended.
	Left string `cbor:",omitempty"`
	// Alive says that the interpreter of a Turn is ready for another, and Interrupted that a Kill ended the Turn.
	Alive, Interrupted bool `cbor:",omitempty"`
	// OwnPorts are localhost ports on which the program reached itself.
	OwnPorts []uint16 `cbor:",omitempty"`

	// The rest is the word of the shim, which shares its process with the program.

	// Stack is what Python's faulthandler wrote, if a Kill asked for it.
	Stack string `cbor:",omitempty"`
	// Conflict, if set, is a module in use that the Environment would have replaced, so the Cell was not run.
	Conflict string  `cbor:",omitempty"`
	Faults   []Fault `cbor:",omitempty"`
	// Module is one that the program failed to import.
	Module string `cbor:",omitempty"`
	// Habit names something that the program did as if it were in a notebook. The shim's gb_habits.py has the names.
	Habit string `cbor:",omitempty"`
}

// A Fault is an OSError that ended the program or led to its end.
type Fault struct {
	Errno string // such as EROFS
	Paths []FaultPath
}

// A FaultPath is a path of a Fault, with links resolved. It may hold any character.
type FaultPath struct {
	Path string
	// Missing is the topmost part of Path that the sandbox lacks, if any.
	Missing string
}
