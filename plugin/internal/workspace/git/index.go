package git

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Git names its objects so.
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"
)

// An Entry is what git's index says of one file.
type Entry struct {
	id string
	// Modified is the time that the file had when git last read or wrote it.
	Modified time.Time
}

// Holds reports whether the entry stands for exactly this content.
func (e Entry) Holds(content string) bool {
	blob := fmt.Appendf(nil, "blob %d\x00%s", len(content), content)
	short, long := sha1.Sum(blob), sha256.Sum256(blob) //nolint:gosec // As above.
	return e.id == string(short[:]) || e.id == string(long[:])
}

// Same reports whether two entries stand for one content.
func (e Entry) Same(other Entry) bool { return e.id == other.id }

// ParseIndex returns the entries of an index whose paths are wanted, in the format of gitformat-index(5). It returns
// none for what it does not understand.
func ParseIndex(data []byte, wanted func(path []byte) bool) map[string]Entry {
	for _, idSize := range idSizes {
		entries := map[string]Entry{}
		_, ok := walkIndex(data, idSize, func(path, entry []byte) {
			if number := binary.BigEndian.Uint32; len(path) <= maxPath && wanted(path) {
				modified := time.Unix(int64(number(entry[8:])), int64(number(entry[12:])))
				entries[string(path)] = Entry{string(entry[statSize : statSize+idSize]), modified}
			}
		})
		if ok {
			return entries
		}
	}
	return nil
}

// StagedDigest returns a digest of an index's entries without what they cache from the disk, or "" if it cannot read
// them all. Journals store it, so it must not change.
func StagedDigest(data []byte) string {
	for _, idSize := range idSizes {
		digest := sha256.New()
		extensions, ok := walkIndex(data, idSize, func(_, entry []byte) {
			digest.Write(entry[modeAt : modeAt+4])
			digest.Write(entry[statSize:])
		})
		// A split index keeps most of its entries in another file.
		if ok && !bytes.HasPrefix(extensions, []byte("link")) {
			return hex.EncodeToString(digest.Sum(nil))
		}
	}
	return ""
}

// An entry begins with the file's stat, of which only the mode is staged.
const statSize, modeAt = 40, 24

// Only the config says how long an object's name is, but with the wrong length the paths' lengths do not fit.
var idSizes = []int{sha1.Size, sha256.Size}

// walkIndex visits the path and the bytes of each entry, and returns what follows them.
func walkIndex(data []byte, idSize int, visit func(path, entry []byte)) (extensions []byte, ok bool) {
	const header, extendedFlag, lengthMask = 12, 0x4000, 0xfff
	if len(data) < header || string(data[:4]) != "DIRC" {
		return nil, false
	}
	number := binary.BigEndian.Uint32
	version, count := number(data[4:]), number(data[8:])
	rest := data[header:]
	var path []byte
	for range count {
		at := statSize + idSize + 2
		if len(rest) < at+3 {
			return nil, false
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extendedFlag != 0 {
			at += 2
		}
		// Version 4 says how much to drop from the end of the path before.
		drop := len(path)
		if version == 4 {
			for drop = int(rest[at] & 0x7f); rest[at]&0x80 != 0 && at+2 < len(rest) && drop <= len(path); at++ {
				drop = (drop+1)<<7 | int(rest[at+1]&0x7f)
			}
			at++
		}
		end := bytes.IndexByte(rest[at:], 0)
		if end < 0 || drop > len(path) {
			return nil, false
		}
		path = append(path[:len(path)-drop], rest[at:at+end]...)
		if min(len(path), lengthMask) != int(flags&lengthMask) {
			return nil, false
		}
		if at += end + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		at = min(at, len(rest))
		visit(path, rest[:at])
		rest = rest[at:]
	}
	return rest, true
}
