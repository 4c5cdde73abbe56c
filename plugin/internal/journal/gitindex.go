package journal

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
)

// stagedDigest returns a digest of what git's index stages, or "" if path is not an index that it can read.
//
// The index also caches each file's times, so git status rewrites it, and editors run that every few seconds.
// Going by its bytes, nearly every undo of a git command would meet a conflict.
func stagedDigest(path string, index []byte) string {
	const (
		headerSize = 12
		modeAt     = 24
		objectAt   = 40
		flagsAt    = objectAt + sha1.Size
		extended   = 0x4000 // two more bytes of flags follow
		nameLength = 0x0fff
	)
	_, inGit := gitPath(path)
	readable := bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x02")) ||
		bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x03"))
	if !inGit || filepath.Base(path) != "index" || !readable || len(index) < headerSize {
		return ""
	}
	digest, rest := sha256.New(), index[headerSize:]
	for range binary.BigEndian.Uint32(index[8:]) {
		if len(rest) < flagsAt+2 {
			return ""
		}
		flags := int(binary.BigEndian.Uint16(rest[flagsAt:]))
		end := flagsAt + 2 + flags&nameLength
		if flags&extended != 0 {
			end += 2
		}
		padded := (end + 8) &^ 7
		if len(rest) < padded || rest[end] != 0 || rest[end-1] == 0 {
			return ""
		}
		digest.Write(rest[modeAt : modeAt+4])
		digest.Write(rest[objectAt:padded])
		rest = rest[padded:]
	}
	// A split index keeps most of its entries in another file.
	if bytes.HasPrefix(rest, []byte("link")) {
		return ""
	}
	return hex.EncodeToString(digest.Sum(nil))
}
