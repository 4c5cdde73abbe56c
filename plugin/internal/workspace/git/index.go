package git

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Git names its objects so.
	"crypto/sha256"
	"encoding/binary"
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
	// Only the config says how long an object's name is, but with the wrong length the paths' lengths do not fit.
	for _, idSize := range []int{sha1.Size, sha256.Size} {
		if entries, ok := parseIndex(data, idSize, wanted); ok {
			return entries
		}
	}
	return nil
}

func parseIndex(data []byte, idSize int, wanted func(path []byte) bool) (map[string]Entry, bool) {
	const header, stat, extendedFlag, lengthMask = 12, 40, 0x4000, 0xfff
	if len(data) < header || string(data[:4]) != "DIRC" {
		return nil, false
	}
	number := binary.BigEndian.Uint32
	version, count := number(data[4:]), number(data[8:])
	entries, rest := map[string]Entry{}, data[header:]
	var path []byte
	for range count {
		at := stat + idSize + 2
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
		if len(path) <= maxPath && wanted(path) {
			modified := time.Unix(int64(number(rest[8:])), int64(number(rest[12:])))
			entries[string(path)] = Entry{string(rest[stat : stat+idSize]), modified}
		}
		if at += end + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return entries, true
}
