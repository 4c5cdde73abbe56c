// Package inert makes text that someone else chose safe to put in a message: a file's name, a status line, an
// engine's error. Such text could otherwise drive a terminal, reorder what a person reads, or pass for a line of ours.
package inert

import (
	"strings"
	"unicode"
)

// maxLine is the most characters of a Line.
const maxLine = 400

// Line returns text as a single line of bounded length, with no control or direction characters.
func Line(text string) string { return LineOf(text, maxLine) }

// LineOf is Line for a place with room for limit characters.
func LineOf(text string, limit int) string {
	var line strings.Builder
	for _, r := range text {
		if limit--; limit < 0 {
			return line.String() + "…"
		}
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			r = ' '
		}
		line.WriteRune(r)
	}
	return line.String()
}
