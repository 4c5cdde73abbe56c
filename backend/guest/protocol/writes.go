// Package protocol has the messages that glovebox and its guest exchange, and the link that carries them.
package protocol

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
)

// A Change is one call that the guest makes for the program in a writable mount.
// Its paths are the sandbox's, absolute and clean, with no link before the last name.
type Change struct {
	Op   Op
	Path string
	From string
}

// A Verdict is the host's answer to a Change that has not been made yet.
type Verdict struct {
	// Errno, unless it is zero, is Linux's number of the error with which the call fails.
	Errno int
	// Done says that the host has made the change itself, as it does to install a copy that it has judged.
	// The guest then only reports success.
	Done bool
}

// A Refusal is a write that the sandbox refused. The program may have carried on.
type Refusal struct {
	// Errno names the error, such as EROFS.
	Errno string
	Path  string
	// Missing is the topmost part of Path that the sandbox lacks, if any.
	Missing string
	// Probe says that programs try such a write only in case they can.
	Probe bool
}
