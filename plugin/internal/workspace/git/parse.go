package git

import (
	"fmt"
	"strings"
)

const maxSettings = 50_000 // in one file

// A setting is one assignment in a config file.
type setting struct {
	// key is section.name or section.subsection.name, in lower case but for a
	// quoted subsection. A key with no "=" has the value "true".
	key, value string

	file     string // where it was read, with no links
	inactive bool   // under an includeIf that is not known to hold
}

// A parser reads git's config syntax. Past the end it yields line breaks.
type parser struct {
	text string
	pos  int
}

// parse returns the settings in text, and an error for its first bad line. It reads on past that line, since what
// follows takes effect once the line is mended. The error never quotes the text.
func parse(text string) (settings []setting, err error) {
	p := parser{text: strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")}
	section := ""
	for p.pos < len(p.text) {
		ok := true
		switch c := p.next(); {
		case isSpace(c):
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			section, ok = p.section()
		case isLetter(c):
			p.pos--
			key := section + p.name("-")
			var value string
			if value, ok = p.assignment(); ok {
				settings = append(settings, setting{key: beforeNUL(key), value: beforeNUL(value)})
			}
			if len(settings) > maxSettings {
				return nil, fmt.Errorf("it has more than %d settings", maxSettings)
			}
		default:
			ok = false
		}
		if !ok && err == nil {
			line := 1 + strings.Count(p.text[:min(p.pos-1, len(p.text))], "\n")
			err = fmt.Errorf("line %d is not valid git config", line)
		}
	}
	return settings, err
}

func (p *parser) next() byte {
	if p.pos++; p.pos > len(p.text) {
		return '\n'
	}
	return p.text[p.pos-1]
}

func (p *parser) skipLine() {
	for c := p.next(); c != '\n'; {
		c = p.next()
	}
}

// after returns the first byte that is not in blanks.
func (p *parser) after(blanks string) byte {
	for {
		if c := p.next(); strings.IndexByte(blanks, c) < 0 {
			return c
		}
	}
}

// name reads letters, digits and the bytes in extra.
func (p *parser) name(extra string) string {
	start := p.pos
	for ; p.pos < len(p.text); p.pos++ {
		if c := p.text[p.pos]; !isLetter(c) && (c < '0' || c > '9') && strings.IndexByte(extra, c) < 0 {
			break
		}
	}
	return strings.ToLower(p.text[start:p.pos])
}

// section reads what follows "[", and returns it with a final dot. A header
// longer than any path is refused, because every key below it repeats it.
func (p *parser) section() (string, bool) {
	name := []byte(p.name("-.") + ".")
	c := p.next()
	if c == ']' {
		return string(name), len(name) > 1 && len(name) <= maxPath
	}
	if c == '\n' || !isSpace(c) || p.after(" \t\r") != '"' {
		return "", false
	}
	for c = p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return "", false
		}
		name = append(name, c)
	}
	return string(name) + ".", p.next() == ']' && len(name) <= maxPath
}

// assignment reads what follows a key.
func (p *parser) assignment() (string, bool) {
	if c := p.after(" \t"); c != '=' {
		return "true", c == '\n'
	}
	var value []byte
	keep, quoted := 0, false // what lies past keep is trailing space
	for {
		switch c := p.next(); {
		case c == '\n':
			return string(value[:keep]), !quoted
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(value[:keep]), true
		case !quoted && isSpace(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			value = append(value, c)
		default:
			c = p.next()
			if i := strings.IndexByte(`tbn\"`, c); i >= 0 {
				value = append(value, "\t\b\n\\\""[i])
			} else if c != '\n' {
				return "", false
			}
		}
		keep = len(value)
	}
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// beforeNUL cuts text where git, a C program, takes it to end.
func beforeNUL(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}
