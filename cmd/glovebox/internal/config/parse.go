package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/glovebox-sh/glovebox/plugin"
)

// parse decodes a config file into s.
func (s *Settings) parse(text []byte) error {
	if !utf8.Valid(text) {
		return fmt.Errorf("%s is not UTF-8; save the file as UTF-8", s.File)
	}
	if err := s.indexKeys(text); err != nil {
		return err
	}
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(s)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var all []error
		for _, each := range unknown.Errors {
			line, _ := each.Position()
			key := strings.Join(each.Key(), ".")
			all = append(all, fmt.Errorf("%s, line %d: unknown key %q; %s", s.File, line, key, suggest(each.Key())))
		}
		return errors.Join(all...)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		const anyForm = `key = "text", key = 'C:\path', key = ["a", "b"], key = 2 or key = true`
		line, column := bad.Position()
		cause, target, _ := strings.Cut(strings.TrimPrefix(bad.Error(), "toml: "), " into ")
		goType := strings.TrimPrefix(target[strings.LastIndexByte(target, ' ')+1:], "*")
		form := map[string]string{
			"string": `key = "text"`, "[]string": `key = ["a", "b"]`, "int": "key = 2", "bool": "key = true or false",
		}[goType]
		return fmt.Errorf("%s, line %d, column %d: %s; write %s", s.File, line, column, cause, cmp.Or(form, anyForm))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.File, err)
	}
	return nil
}

// keyLines gives the line on which each key first stands, by its path as pathKey spells it.
type keyLines map[string]int

func pathKey(path ...string) string { return strings.ToLower(strings.Join(path, "\n")) }

// position names the file, and the line of a key or else of the nearest table around it.
func (s *Settings) position(path ...string) string {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line := s.lines[pathKey(path...)]; line > 0 {
			return fmt.Sprintf("%s, line %d", s.File, line)
		}
	}
	return s.File
}

// indexKeys fills s.lines, and finds any key that is repeated in another letter case, of which the decoder would take
// the last in silence. It leaves bad syntax to the decoder.
func (s *Settings) indexKeys(text []byte) error {
	s.lines = keyLines{}
	spellings := map[string]string{}
	var problems []error
	line, counted := 1, 0

	var visit func(table []string, node *unstable.Node) []string
	visit = func(table []string, node *unstable.Node) []string {
		path := slices.Clone(table)
		for parts := node.Key(); parts.Next(); {
			name, offset := string(parts.Node().Data), int(parts.Node().Raw.Offset)
			line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
			path = append(path, name)
			if key := pathKey(path...); s.lines[key] == 0 {
				s.lines[key], spellings[key] = line, name
			} else if spellings[key] != name {
				problems = append(problems, fmt.Errorf("%s, line %d: the key %q is there twice, "+
					"in different letter case; keep one", s.File, line, strings.Join(path, ".")))
			}
		}
		if node.Kind != unstable.KeyValue {
			return path
		}
		if node.Value().Kind == unstable.InlineTable {
			for entries := node.Value().Children(); entries.Next(); {
				visit(path, entries.Node())
			}
		}
		return table
	}

	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind != unstable.KeyValue {
			table = nil
		}
		table = visit(table, node)
	}
	return errors.Join(problems...)
}

// keysOf returns the fields of a table's type by their keys.
func keysOf[T any]() map[string]reflect.StructField {
	keys := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if key := field.Tag.Get("toml"); key != "" && key != "-" {
			keys[key] = field
		}
	}
	return keys
}

// suggest names the known key that a mistyped one most resembles.
func suggest(path []string) string {
	known := keysOf[Settings]()
	key := pathKey(path[0])
	if _, inTable := known[key]; inTable { // Otherwise, as in [tenant.a], it is the table that is mistyped.
		key = pathKey(path[len(path)-1])
		if _, topLevel := known[key]; topLevel {
			return "it is a top-level key, and those go above any [table]"
		}
		tables := map[string]map[string]reflect.StructField{
			"secrets": keysOf[Secret](), "languages": keysOf[plugin.Language](), "kubernetes": keysOf[Kubernetes](),
			"tenants": keysOf[Tenant](),
		}
		maps.Copy(tables["tenants"], keysOf[Token]()) // The decoder leaves an inline table's name out of the path.
		maps.Copy(tables["tenants"], keysOf[OIDC]())
		known = tables[pathKey(path[0])]
	}
	best, bestDistance := "", max(len(key)/3, 1)+1
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		if candidate != key && len(key) < 40 && distance(key, candidate) < bestDistance {
			best, bestDistance = candidate, distance(key, candidate)
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the keys here are " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
}

// distance counts the characters that must be removed from a or added to it to make b, whichever are more.
func distance(a, b string) int {
	removed, added := 0, 0
	for _, edit := range udiff.Strings(a, b) {
		removed, added = removed+edit.End-edit.Start, added+len(edit.New)
	}
	return max(removed, added)
}
