// Package protocol has the messages that glovebox and its guest exchange, and the link that carries them.
package protocol

// positional marks the messages that each change sends. They go without their field names, which is twice as fast.
type positional struct{}

// An Op is a kind of change to a file.
type Op string

// The kinds of change.
const (
	// Create makes a regular file, a FIFO or a socket where there was nothing.
	Create Op = "create"
	// Write opens a file that exists for writing, or truncates it.
	Write Op = "write"
	// Mkdir makes a folder.
	Mkdir Op = "mkdir"
	// Symlink makes a symbolic link whose text is From.
	Symlink Op = "symlink"
	// Link gives the file at From another name. From is empty if the file has no name yet, as after O_TMPFILE.
	Link Op = "link"
	// Remove removes a file, a link or an empty folder.
	Remove Op = "remove"
	// Rename moves From to Path, in place of whatever is there.
	Rename Op = "rename"
	// Exchange swaps From and Path.
	Exchange Op = "exchange"
	// SetAttr changes a mode, an owner, the times or an extended attribute.
	SetAttr Op = "setattr"
	// Close is only ever a Notice. No descriptor or mapping can write to the file at Path any more.
	Close Op = "close"
)

// A Change is one call that the guest makes for the program in a writable mount.
// Its paths are the sandbox's, absolute and clean, with no link before the last name.
type Change struct {
	_    positional `cbor:",toarray"`
	Op   Op
	Path string
	From string
	// Mode is what Create, Mkdir or a change of mode asks for, as in st_mode. Only Create's has a type.
	Mode uint32
	// Attr says what SetAttr changes: "mode", "owner", "times" or "xattr".
	Attr string
	// Truncates says that a Write discards what the file holds.
	Truncates bool
	// Held says that no call is being made: an earlier run opened the file for this Write, and it is still open.
	Held bool
}

// Writes says how the guest treats the changes of one run.
//
// It asks about every change, with two exceptions. In a free folder (see Verdict.Free), Create and Mkdir need no
// question unless the name is one in Ask, and a folder made so is free too. Nor does SetAttr of what was made so, as
// long as the Notice of its making has not been sent.
type Writes struct {
	// Ask has patterns, as for path.Match, that are matched against a name in lower case. Names that a file system
	// might take for others, such as those that are not ASCII, are always asked about.
	Ask []string
	// CountUnnamed asks for Unnamed messages.
	CountUnnamed bool
}

// A Question is about a Change that has not been made yet. It brings along the notices that are due before it.
type Question struct {
	_       positional `cbor:",toarray"`
	Earlier Notices
	Change  Change
}

// A Verdict is the host's answer to a Question.
type Verdict struct {
	_ positional `cbor:",toarray"`
	// Errno, unless it is zero, is Linux's number of the error with which the call fails.
	Errno int
	// Done says that the host has made the change itself, as it does to install a copy that it has judged.
	// The guest then only reports success. If the host has in fact kept a file that was to be removed, and the program
	// goes on to create it anew, that is asked about as a Write.
	Done bool
	// Free names a folder that becomes free if the call succeeds: a Mkdir's Path, or the folder that Path is in.
	// It stays so until it is moved or removed, the run ends, or the run has changed nothing for a second.
	Free string
	// Unfree says that no folder is free any more.
	Unfree bool
	// Draft answers a Create or a Write whose content the host has to judge. The program then gets an empty file that
	// is in no folder, and the host a Draft of what it writes there.
	Draft bool
	// Recheck says that another sandbox may have moved a folder since the guest resolved the Change's paths, and that
	// the host keeps it from doing so until the Notice. The guest checks the paths again, and sends that at once.
	Recheck bool
}

// A Notice says what came of a Change. Every Change that the guest goes on to make has one, whether or not it asked.
type Notice struct {
	_ positional `cbor:",toarray"`
	Change
	// Asked says that this is the outcome of the last question.
	Asked bool
	// Errno, unless it is zero, is why the call failed and changed nothing. It is only set if Asked is.
	Errno int
	// Stamp is the file's state at a Close.
	Stamp Stamp
}

// A Stamp tells one state of a file from another. Modified is in nanoseconds since 1970.
type Stamp struct {
	_              positional `cbor:",toarray"`
	Size, Modified int64
}

// Notices are sent in order, within 10 ms, and always before the next question and the end of the run.
//
// A Close follows the Create or Write of a regular file, or a Link to one that is open, within 50 ms of the fact and
// under the name that the file has by then. There is none if it has lost its name, or is still open when the run ends.
type Notices []Notice

// A Draft is what the program has written so far for a file that got Verdict.Draft. The guest sends it before it
// answers any later call, and before the run ends, and waits for the host to install or refuse it.
type Draft struct {
	Path    string
	Content []byte
}

// MaxDraft is the most bytes that a whole Draft can have. A longer one is cut after one more, for the host to refuse.
const MaxDraft = 1 << 20

// Unnamed is the space taken by open files that have no name in the writable mounts, which the host cannot measure.
type Unnamed struct{ Bytes int64 }

// A Refusal is a write that the sandbox refused, other than by a Verdict. The program may have carried on.
type Refusal struct {
	// Errno names the error, such as EROFS.
	Errno string
	Path  string
	// Missing is the topmost part of Path that the sandbox lacks, if any.
	Missing string
	// Probe says that programs try such a write only in case they can.
	Probe bool
}
