// Package usertext reads text as editors and shells save it. A byte order mark is dropped, and UTF-16 that has one
// becomes UTF-8. All else passes unchanged.
package usertext

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader decodes a stream.
func Reader(saved io.Reader) io.Reader {
	return transform.NewReader(saved, unicode.BOMOverride(transform.Nop))
}

// Decode decodes a whole text.
func Decode[T string | []byte](saved T) T {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(saved)) // Bad UTF-16 becomes U+FFFD.
	return T(text)
}
