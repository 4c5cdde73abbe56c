package fetch

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A masker replaces secrets with their names, in any letter case and in the
// encodings that servers echo them in. A nil masker has nothing to replace.
type masker struct {
	forms []form
	// opens marks the pairs of bytes that a match can start with, which lets
	// most input pass at one look-up a byte.
	opens [256][256]bool
}

// A form is one encoding of a secret. Each of its characters may be spelled in
// any of several ways, as encoders differ in what they escape.
type form struct {
	chars  [][]string
	marker string
}

// minDerived is the shortest value whose base64 and hex are looked for. Those
// of a shorter one would turn up by chance.
const minDerived = 6

func newMasker(secrets map[string]Secret) *masker {
	if len(secrets) == 0 {
		return nil
	}
	m := new(masker)
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		value, marker := strings.TrimSpace(secrets[name].Value), "[secret:"+name+"]"
		if value == "" {
			continue
		}
		m.add(value, marker)
		if len(value) < minDerived {
			continue
		}
		m.add(hex.EncodeToString([]byte(value)), marker)
		m.add(interleaveNUL(value), interleaveNUL(marker))
		// Base64 depends on where the value starts among groups of three bytes.
		// Only the digits that its neighbours leave alone can be looked for.
		for shift := range 3 {
			digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
			digits = digits[(shift*8+5)/6 : (shift+len(value))*8/6]
			m.add(digits, marker)
			m.add(strings.NewReplacer("+", "-", "/", "_").Replace(digits), marker)
		}
	}
	return m
}

// interleaveNUL returns what ASCII text has in common in both kinds of UTF-16.
func interleaveNUL(text string) string { return strings.Join(strings.Split(text, ""), "\x00") }

func (m *masker) add(text, marker string) {
	f := form{marker: marker}
	for _, char := range strings.Split(text, "") {
		f.chars = append(f.chars, spellings(char))
	}
	m.forms = append(m.forms, f)
	for _, start := range f.chars[0] {
		starts := []string{start}
		if len(f.chars) > 1 {
			starts = nil
			for _, next := range f.chars[1] {
				starts = append(starts, start+next)
			}
		}
		for _, s := range starts {
			for b := range 256 {
				if len(s) == 1 || lower(byte(b)) == lower(s[1]) {
					m.opens[lower(s[0])][b], m.opens[upper(s[0])][b] = true, true
				}
			}
		}
	}
}

// spellings lists how a character can appear: as it is, or escaped for a URL,
// JSON or HTML. The first two may have been applied twice.
func spellings(char string) []string {
	r, _ := utf8.DecodeRuneInString(char)
	var percent, escaped, latin1 string
	for _, b := range []byte(char) {
		percent += fmt.Sprintf("%%%02x", b)
		latin1 += string(rune(b))
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	all := []string{
		char, percent, strings.ReplaceAll(percent, "%", "%25"), escaped, strings.ReplaceAll(escaped, `\`, `\\`),
		fmt.Sprintf("&#%d;", r), fmt.Sprintf("&#x%x;", r),
	}
	if latin1 != char {
		all = append(all, latin1)
	}
	return append(all, map[rune][]string{
		'"': {`\"`, `\\\"`, "&quot;"}, '\\': {`\\`, `\\\\`}, '/': {`\/`, `\\/`, `\\\/`}, '\t': {`\t`}, '\n': {`\n`},
		' ': {"+"}, '&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"}, '\'': {`\'`, "&apos;", "&#039;"},
	}[r]...)
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

func upper(b byte) byte {
	if 'a' <= b && b <= 'z' {
		return b - 'a' + 'A'
	}
	return b
}

// match returns the length of the longest spelling of chars that data starts
// with, or -1. open is set if more data could change the answer.
func match(chars [][]string, data []byte) (length int, open bool) {
	if len(chars) == 0 {
		return 0, false
	}
	length = -1
	for _, spelling := range chars[0] {
		n := 0
		for n < len(spelling) && n < len(data) && lower(data[n]) == lower(spelling[n]) {
			n++
		}
		if n < len(spelling) {
			open = open || n == len(data)
			continue
		}
		rest, restOpen := match(chars[1:], data[n:])
		if open = open || restOpen; rest >= 0 {
			length = max(length, n+rest)
		}
	}
	return length, open
}

// mask appends data to out with its secrets replaced. Unless data is final, it
// stops where a secret may have begun, and returns the rest as held.
func (m *masker) mask(out, data []byte, final bool) (masked, held []byte) {
	if m == nil {
		return append(out, data...), nil
	}
	copied := 0
	for i := 0; i < len(data); i++ {
		if i+1 < len(data) && !m.opens[data[i]][data[i+1]] {
			continue
		}
		longest, marker := 0, ""
		for _, f := range m.forms {
			length, open := match(f.chars, data[i:])
			if open && !final {
				return append(out, data[copied:i]...), data[i:]
			}
			if length > longest {
				longest, marker = length, f.marker
			}
		}
		if longest > 0 {
			out = append(append(out, data[copied:i]...), marker...)
			copied = i + longest
			i = copied - 1
		}
	}
	return append(out, data[copied:]...), nil
}

// A maskWriter masks a stream, wherever its writes divide a secret.
type maskWriter struct {
	masker    *masker
	to        io.Writer
	held, out []byte
}

func (w *maskWriter) Write(p []byte) (int, error) {
	if w.masker == nil {
		return w.to.Write(p)
	}
	return len(p), w.pass(append(w.held, p...), false)
}

// end writes what was held back. A stream that was cut short must not call it.
func (w *maskWriter) end() error { return w.pass(w.held, true) }

func (w *maskWriter) pass(data []byte, final bool) error {
	var held []byte
	w.out, held = w.masker.mask(w.out[:0], data, final)
	w.held = append(data[:0], held...)
	_, err := w.to.Write(w.out)
	return err
}
