package journal

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Header says whose a run is.
type Header struct {
	ID   string `json:"runId"`
	Tool string `json:"tool"`
	// Label reminds a person what ran.
	Label string `json:"label,omitempty"`
	// Caller tells apart those who share a workspace.
	Caller string `json:"caller,omitempty"`
	// Unguarded says that the sandbox could not protect git's hooks and config, so the run may have changed them.
	Unguarded bool `json:"unguarded,omitempty"`
}

// A Run is the net effect of one run.
type Run struct {
	Version int `json:"version"`
	Header
	Workspace name      `json:"workspace"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	// Undoes is set for an undo, and UndoesPaths if it was of some paths only.
	Undoes      string `json:"undoes,omitempty"`
	UndoesPaths []name `json:"undoesPaths,omitempty"`
	// Interrupted says that glovebox did not see the run to its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Missed, if set, says why the run may have changed more than Entries holds.
	Missed string `json:"missed,omitempty"`
	// Irreversible, if set, says why the run cannot be undone as a whole.
	Irreversible string  `json:"irreversible,omitempty"`
	Entries      []entry `json:"entries,omitempty"`

	dir string // where its copies are
}

// An entry is one path, before and after a run.
type entry struct {
	Path   name  `json:"path"`
	Before state `json:"before,omitzero"`
	After  state `json:"after,omitzero"`
	// Copy numbers the file that holds the earlier contents.
	Copy int `json:"copy,omitempty"`
	// Intact says that a file's contents did not change.
	Intact bool `json:"intact,omitempty"`

	// rested says, while the run lasts, that After and Intact are as it left them. See [Recorder.Resting].
	rested bool
}

// The types of a state.
const (
	absent  = ""
	file    = "file"
	folder  = "folder"
	link    = "link"
	special = "special" // a pipe, socket or device, which is never put back
	unknown = "unknown" // it equals nothing, so it is never overwritten
)

// A state is what is at a path.
type state struct {
	Type string `json:"type,omitempty"`
	// Mode holds the permission bits as chmod takes them.
	Mode uint32 `json:"mode,omitempty"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
	// Modified is in nanoseconds since 1970.
	Modified int64 `json:"modified,omitempty"`
	Size     int64 `json:"size,omitempty"`
	Target   name  `json:"target,omitempty"`
	// SHA256 is left out for a large file, which is then known by its size and time.
	SHA256 string `json:"sha256,omitempty"`
	// Staged is set for git's index. See stagedDigest.
	Staged string `json:"staged,omitempty"`
	Device uint64 `json:"device,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	Links  uint64 `json:"links,omitempty"`

	touched   time.Time // when anything about it last changed, which no program can set
	allocated int64     // its bytes on the disk
}

type inode struct{ device, number uint64 }

func (s state) inode() inode { return inode{s.Device, s.Inode} }

func (s state) isLinkedFile() bool { return s.Type == file && s.Links > 1 }

func (s state) sameContents(other state) bool {
	switch {
	case s.Type != other.Type || s.Type == unknown:
		return false
	case s.Type != file:
		return s.Target == other.Target
	case s.SHA256 != "" && other.SHA256 != "":
		return s.SHA256 == other.SHA256
	}
	return s.Size == other.Size && s.Modified == other.Modified
}

// equivalent reports whether one state can take the other's place with nobody's work lost.
func (s state) equivalent(other state) bool {
	return s.Mode == other.Mode && (s.sameContents(other) || s.Staged != "" && s.Staged == other.Staged)
}

// changed reports whether more than the time differs.
func (e entry) changed() bool {
	before, after := e.Before, e.After
	return before.Type != after.Type || before.Mode != after.Mode || before.GID != after.GID ||
		before.Target != after.Target || before.Type == unknown || before.Type == file && !e.Intact
}

// lost reports whether the journal lacks what it would take to put the path back.
func (e entry) lost() bool {
	return e.Before.Type == unknown || e.Before.Type == file && e.Copy == 0 && !e.Intact
}

// incidental reports whether the change is only to a cache, which reading is enough to cause.
func (e entry) incidental() bool {
	return Bytecode(string(e.Path)) || e.Before.Staged != "" && e.Before.equivalent(e.After)
}

// A Change is what happened to one file or link.
type Change struct {
	Path string `json:"path"`
	// Operation is create, update or delete.
	Operation string `json:"operation"`
}

// operation returns "" for an entry that is not listed.
func (e entry) operation() string {
	listed := func(s state) bool { return s.Type == file || s.Type == link || s.Type == unknown }
	_, inGit := gitPath(string(e.Path))
	switch before, after := listed(e.Before), listed(e.After); {
	case !e.changed() || inGit || Bytecode(string(e.Path)):
		return ""
	case before && after:
		return "update"
	case before:
		return "delete"
	case after:
		return "create"
	}
	return ""
}

// Changes lists files and links in order of path, without bytecode caches and what is inside .git.
func (r Run) Changes() []Change {
	changes := []Change{}
	for _, e := range r.Entries {
		if operation := e.operation(); operation != "" {
			changes = append(changes, Change{string(e.Path), operation})
		}
	}
	return changes
}

// ChangedAnything reports whether the run changed more than times and caches.
func (r Run) ChangedAnything() bool {
	return slices.ContainsFunc(r.Entries, func(e entry) bool { return e.changed() && !e.incidental() })
}

// TouchedHistory reports whether the run moved a branch, tag or HEAD of a repository, or removed its objects.
func (r Run) TouchedHistory() bool {
	return slices.ContainsFunc(r.Entries, func(e entry) bool {
		parts, inGit := gitPath(string(e.Path))
		if !inGit || !e.changed() || e.Before.Type != file && e.After.Type != file {
			return false
		}
		last := parts[len(parts)-1]
		return last == "HEAD" || last == "packed-refs" || slices.Contains(parts, "refs") ||
			slices.Contains(parts, "reftable") || slices.Contains(parts, "objects") && e.Before.Type == file
	})
}

// gitPath returns the parts of a path that follow .git.
func gitPath(path string) (parts []string, inGit bool) {
	_, rest, inGit := strings.Cut(filepath.ToSlash(path), "/.git/")
	if !inGit {
		return nil, false
	}
	return strings.Split(rest, "/"), true
}

// Bytecode reports whether path is, or lies in, a folder where Python caches compiled modules.
func Bytecode(path string) bool {
	return strings.Contains(filepath.ToSlash(path)+"/", "/__pycache__/")
}

// A name is a path or a link's target. It is stored percent-encoded, because it need not be UTF-8 and JSON must.
type name string

func (n name) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(n)}).EscapedPath()), nil
}

func (n *name) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*n = name(plain)
	return err
}
