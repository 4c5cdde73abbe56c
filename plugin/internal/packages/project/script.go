package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

const maxBlock = 256 << 10

// ReadScript reads what a program says of itself in a PEP 723 block. Without one, it returns the zero Spec.
func ReadScript(source []byte) (script packages.Spec, err error) {
	if !bytes.Contains(source, []byte("///")) {
		return script, nil
	}
	all := lines(string(usertext.Decode(source)))
	first, quote := 0, ""
	for i := 0; i < len(all); i++ {
		// A program that writes another may hold that one's block in a string.
		if kind, ok := fence(all[i]); quote != "" || !ok || !strings.EqualFold(kind, "script") {
			quote = openQuote(all[i], quote)
			continue
		}
		if first != 0 {
			return script, fmt.Errorf(`line %d: this is a second "# /// script" block; `+
				`merge it with the one on line %d`, i+1, first)
		}
		first = i + 1
		body, err := blockBody(all[first:])
		if err != nil {
			return script, fmt.Errorf("line %d: %w", first, err)
		}
		if script, err = parseBlock(body, first); err != nil {
			return script, err
		}
		i += len(body)
	}
	return script, nil
}

// fence returns what follows "# ///", if line starts so.
func fence(line string) (kind string, ok bool) {
	if line, ok = strings.CutPrefix(line, "#"); ok {
		line, ok = strings.CutPrefix(strings.TrimSpace(line), "///")
	}
	return strings.TrimSpace(line), ok
}

// openQuote returns the triple quote that is open after line, given the one open before it.
func openQuote(line, quote string) string {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote == "" && c == '#':
			return ""
		case quote == "" && (c == '"' || c == '\''):
			if quote = line[i : i+1]; i+2 < len(line) && line[i+1] == c && line[i+2] == c {
				quote, i = line[i:i+3], i+2
			}
		case quote != "" && c == '\\':
			i++
		case quote != "" && strings.HasPrefix(line[i:], quote):
			quote, i = "", i+len(quote)-1
		}
	}
	if len(quote) == 1 {
		return ""
	}
	return quote
}

// blockBody returns the TOML up to the closing line.
func blockBody(rest []string) (body []string, err error) {
	size, quote := 0, ""
	for _, line := range rest {
		line = strings.TrimSpace(line)
		if kind, ok := fence(line); ok && kind == "" && quote == "" {
			return body, nil
		}
		text, isComment := strings.CutPrefix(line, "#")
		if !isComment && line != "" {
			break
		}
		if size += len(line) + 1; size > maxBlock {
			return nil, errors.New("the block is over the limit of 256 KiB")
		}
		body, quote = append(body, text), openQuote(text, quote)
	}
	return nil, errors.New(`the block is not closed; start each of its lines with "#", ` +
		`and end it with the line "# ///"`)
}

func parseBlock(body []string, first int) (_ packages.Spec, err error) {
	var block struct {
		Dependencies []string
		Python       string `toml:"requires-python"`
		Tool         map[string]any
	}
	var keys map[string]any
	text, r := strings.Join(body, "\n"), newReader(nil, "")
	if err := cmp.Or(decodeTOML(text, first, &block), decodeTOML(text, first, &keys)); err != nil {
		return r.Spec, err
	}
	for key := range keys {
		if !slices.Contains([]string{"dependencies", "requires-python", "tool"}, strings.ToLower(key)) {
			return r.Spec, fmt.Errorf(`line %d: unknown key %.40q; a block has dependencies = ["a", "b>=1"], `+
				`and may have requires-python = ">=3.9" and [tool] tables`, first, key)
		}
	}
	p := &pyproject{Tool: block.Tool}
	r.Python, err = packages.ParsePythonRange(block.Python)
	if err = cmp.Or(err, r.addSettings(p), r.addAll(p, "", "dependencies", block.Dependencies)); err != nil {
		return r.Spec, fmt.Errorf("line %d: %w", first, err)
	}
	return r.Spec, nil
}
