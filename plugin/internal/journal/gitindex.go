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
	digest := sha256.New()
	add := func(_, mode, rest []byte) {
		digest.Write(mode)
		digest.Write(rest)
	}
	if !isIndex(path) || !readIndex(index, add) {
		return ""
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// isIndex reports whether a path is that of git's index.
func isIndex(path string) bool {
	_, inGit := gitPath(path)
	return inGit && filepath.Base(path) == "index"
}

// readIndex visits the entries of git's index: each one's path, its mode, and the rest that is not cached from the
// disk. It reports whether those were all.
func readIndex(index []byte, visit func(path, mode, rest []byte)) bool {
	const (
		headerSize = 12
		modeAt     = 24
		objectAt   = 40
		flagsAt    = objectAt + sha1.Size
		extended   = 0x4000 // two more bytes of flags follow
		nameLength = 0x0fff
	)
	readable := bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x02")) ||
		bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x03"))
	if !readable || len(index) < headerSize {
		return false
	}
	rest := index[headerSize:]
	for range binary.BigEndian.Uint32(index[8:]) {
		if len(rest) < flagsAt+2 {
			return false
		}
		flags := int(binary.BigEndian.Uint16(rest[flagsAt:]))
		end := flagsAt + 2 + flags&nameLength
		if flags&extended != 0 {
			end += 2
		}
		padded := (end + 8) &^ 7
		if len(rest) < padded || rest[end] != 0 || rest[end-1] == 0 {
			return false
		}
		visit(rest[end-flags&nameLength:end], rest[modeAt:modeAt+4], rest[objectAt:padded])
		rest = rest[padded:]
	}
	// A split index keeps most of its entries in another file.
	return !bytes.HasPrefix(rest, []byte("link"))
}
