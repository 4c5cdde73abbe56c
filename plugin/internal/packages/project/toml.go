package project

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// maxKeys bounds the keys of one table, and the different tables of one file. The decoder compares each key with all
// its siblings, so a file of many would take minutes.
const maxKeys = 1000

// checkSize refuses a text that would be slow to decode. It leaves faults of syntax to the decoder.
func checkSize(text []byte) error {
	var parser unstable.Parser
	parser.Reset(text)
	tables, keys := map[string]bool{}, 0
	for parser.NextExpression() {
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			keys++
			if widestTable(expression.Value()) > maxKeys {
				keys = maxKeys + 1
			}
		} else {
			var name []byte
			for part := expression.Key(); part.Next(); {
				name = append(append(name, part.Node().Data...), 0)
			}
			tables[string(name)], keys = true, 0
		}
		if keys > maxKeys || len(tables) > maxKeys {
			return fmt.Errorf("it is over the limit of %d tables, or keys in a table", maxKeys)
		}
	}
	return nil
}

// widestTable returns the most keys of any inline table in a value.
func widestTable(value *unstable.Node) (widest int) {
	keys := 0
	for children := value.Children(); children.Next(); keys++ {
		widest = max(widest, widestTable(children.Node()))
	}
	if value.Kind == unstable.InlineTable {
		return max(widest, keys)
	}
	return widest
}

// decodeTOML decodes a text that starts after this many lines of its file.
func decodeTOML(text string, linesBefore int, into any) error {
	valid := []byte(strings.ToValidUTF8(text, "\ufffd"))
	if err := checkSize(valid); err != nil {
		return err
	}
	err := toml.Unmarshal(valid, into)
	if err == nil {
		return nil
	}
	cause := inert.LineOf(strings.TrimPrefix(err.Error(), "toml: "), 200)
	if strings.HasPrefix(cause, "cannot ") { // It goes on to name Go's types.
		cause = "the value is of the wrong kind"
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		cause = fmt.Sprintf("line %d: %s", linesBefore+line, cause)
	}
	return fmt.Errorf("%s; correct the TOML", cause)
}

// member follows keys down through tables, and returns nil if there is no such value.
func member(value any, keys ...string) any {
	for _, key := range keys {
		value, _ = byName(table(value), key)
	}
	return value
}

func table(value any) map[string]any {
	entries, _ := value.(map[string]any)
	return entries
}

// items returns the items of a list, or any other value alone.
func items(value any) []any {
	if list, isList := value.([]any); isList || value == nil {
		return list
	}
	return []any{value}
}

// texts returns a string, or the strings of a list.
func texts(value any) (all []string) {
	for _, item := range items(value) {
		if text, ok := item.(string); ok {
			all = append(all, text)
		}
	}
	return all
}

// byName looks up a key, a package, an extra or a group, in any case and with any separators.
func byName[V any](table map[string]V, name string) (value V, found bool) {
	if value, found = table[name]; found {
		return value, found
	}
	name = normal(name)
	for key, value := range table {
		if normal(key) == name {
			return value, true
		}
	}
	return value, false
}

func normal(name string) string {
	isSeparator := func(r rune) bool { return r == '-' || r == '_' || r == '.' }
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), isSeparator), "-")
}
