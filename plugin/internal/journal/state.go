package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
)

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
	// Was is the time that these contents had before an undo gave them a new one.
	Was    int64 `json:"was,omitempty"`
	Size   int64 `json:"size,omitempty"`
	Target name  `json:"target,omitempty"`
	// SHA256 is left out for a file that is large or did not have to be read. That is known by its size and time.
	SHA256 string `json:"sha256,omitempty"`
	// Staged is a digest of what git's index stages. The index also caches each file's times, so git status rewrites
	// it, and editors run that every few seconds. Going by its bytes, most undos of a git command would conflict.
	Staged string `json:"staged,omitempty"`
	Device uint64 `json:"device,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	Links  uint64 `json:"links,omitempty"`

	ctime     int64 // when anything about it last changed, which no program can set
	allocated int64 // its bytes on the disk
}

type inode struct{ device, number uint64 }

func (s state) inode() inode { return inode{s.Device, s.Inode} }

func (s state) isLinkedFile() bool { return s.Type == file && s.Links > 1 }

// sameFile reports whether two states are of one regular file, whatever has been written to it.
func (s state) sameFile(other state) bool {
	return s.Type == file && other.Type == file && s.inode() == other.inode()
}

// untouchedSince tells without reading a file that nothing has happened to it.
func (s state) untouchedSince(earlier state) bool {
	return s.Type == earlier.Type && s.inode() == earlier.inode() && s.Size == earlier.Size &&
		s.Modified == earlier.Modified && s.ctime == earlier.ctime
}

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

func stateOf(info fs.FileInfo) state {
	s := state{Type: special, Mode: chmodBits(info.Mode()), Modified: info.ModTime().UnixNano()}
	s.addSystemFacts(info)
	switch info.Mode().Type() {
	case 0:
		s.Type, s.Size = file, info.Size()
	case fs.ModeDir:
		s.Type = folder
	case fs.ModeSymlink:
		s.Type = link
	}
	return s
}

func (s state) typeBits() fs.FileMode {
	return map[string]fs.FileMode{folder: fs.ModeDir, link: fs.ModeSymlink, special: fs.ModeIrregular}[s.Type]
}

func (s *state) addDigests(path string, data []byte) {
	if s.SHA256 = digestOf(data); isIndex(path) {
		s.Staged = git.StagedDigest(data)
	}
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

func chmodBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func (s state) fileMode() fs.FileMode {
	mode := fs.FileMode(s.Mode).Perm()
	for flag, bit := range specialBits {
		if s.Mode&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
