package policy

import (
	"io/fs"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// Files decides which of the host's paths one call may read and change. All
// paths, here and in arguments, are absolute, clean and free of symbolic links.
//
// Hidden holds for everything below it. Among the rest the
// deepest path wins, and on a tie the one that allows less.
type Files struct {
	Mode Mode
	// Write holds the workspace and the other paths that WorkspaceWrite opens.
	Write []string
	Read  []string
	// Hidden is what the operator hid.
	Hidden []string
	// Private is glovebox's own: config, state, secrets and engine sockets.
	Private []string
}

// A Denial is the error for a path that the policy refuses. It matches fs.ErrPermission.
type Denial struct{ Path, Reason string }

func (d *Denial) Error() string { return d.Path + " is denied: " + d.Reason }
func (d *Denial) Unwrap() error { return fs.ErrPermission }

// CheckRead decides whether path can be read. System folders are not its concern.
func (f Files) CheckRead(path string) Verdict {
	switch private, open := deepest(f.Private, path), max(deepest(f.Read, path), deepest(f.Write, path)); {
	case f.Mode == DangerFullAccess:
	case deepest(f.Hidden, path) > 0:
		return Verdict{Reason: "the operator hid it (--hide)"}
	case open == 0:
		return Verdict{Reason: "it is outside the workspace; the operator can add it with --read or --write"}
	case private >= open:
		return Verdict{Reason: "it is glovebox's own, and out of every program's sight"}
	}
	return Verdict{Allowed: true}
}

// CheckWrite decides whether path can be created, changed or removed.
func (f Files) CheckWrite(path string) Verdict {
	switch read := f.CheckRead(path); {
	case f.Mode == DangerFullAccess || !read.Allowed:
		return read
	case deepest(f.Read, path) >= deepest(f.Write, path):
		return Verdict{Reason: "it is shared read-only; the operator can open it with --write"}
	case f.Mode != WorkspaceWrite:
		return Verdict{Reason: "the workspace and --write paths are writable only under workspace-write"}
	}
	return Verdict{Allowed: true}
}

// deepest returns the length of the longest root that holds path, or zero.
func deepest(roots []string, path string) int { return len(hostpath.Deepest(roots, path)) }
