// Package inert makes text that someone else chose safe to put in a message: a file's name, a status line, an
// engine's error. Such text could otherwise drive a terminal, reorder what a person reads, or pass for a line of ours.
package inert

import (
	"path/filepath"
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

// Message is for a whole message of ours, which may have several lines and quote anything. Each line is made inert,
// and all but the first are indented, so that none passes for a marker or the start of another message.
func Message(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = LineOf(line, 10*maxLine)
	}
	return strings.Join(lines, "\n  ")
}

// Word returns text as one word of a shell's command line, for advice that is meant to be typed.
func Word(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != filepath.Separator &&
			!strings.ContainsRune(`/._-+:@,=`, r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
