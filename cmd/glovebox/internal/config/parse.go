package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"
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
		const forms = `key = "text", key = 'C:\path', key = ["a", "b"], key = 2 or key = true`
		line, column := bad.Position()
		return fmt.Errorf("%s, line %d, column %d: %w; a line reads %s", s.File, line, column, bad, forms)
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

// indexKeys fills s.lines, and finds the two mistakes that the decoder would not place: a key that is repeated in
// another letter case, and a bad size or time. It leaves bad syntax to the decoder.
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
		} else if err := checkUnit(path, string(node.Value().Data)); err != nil {
			problems = append(problems, fmt.Errorf("%s: %s: %w", s.position(path...), path[len(path)-1], err))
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

// checkUnit parses the value of a key that is a size or a time.
func checkUnit(path []string, value string) error {
	if field, known := keysOf(tableOf(path))[pathKey(path[len(path)-1])]; known {
		if withUnit, ok := reflect.New(field.Type).Interface().(pflag.Value); ok {
			return withUnit.Set(value)
		}
	}
	return nil
}

// tableOf returns the type of the innermost table that path is known to lie in.
func tableOf(path []string) reflect.Type {
	table := reflect.TypeFor[Settings]()
	for _, name := range path[:len(path)-1] {
		inner := keysOf(table)[pathKey(name)].Type
		if inner == nil {
			continue // This is a tenant's or a secret's own name.
		}
		for slices.Contains([]reflect.Kind{reflect.Map, reflect.Slice, reflect.Pointer}, inner.Kind()) {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			table = inner
		}
	}
	return table
}

// tableKeys caches keysOf, which a config of many tenants asks for at each line.
var tableKeys sync.Map

// keysOf returns the fields of a table's type by their keys.
func keysOf(table reflect.Type) map[string]reflect.StructField {
	if keys, ok := tableKeys.Load(table); ok {
		return keys.(map[string]reflect.StructField)
	}
	keys := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(table) {
		if key := field.Tag.Get("toml"); key != "" && key != "-" {
			keys[key] = field
		}
	}
	tableKeys.Store(table, keys)
	return keys
}

// suggest names the known key that a mistyped one most resembles.
func suggest(path []string) string {
	if _, known := keysOf(reflect.TypeFor[Settings]())[pathKey(path[0])]; !known {
		path = path[:1] // In [tenant.a], it is the table that is mistyped.
	}
	key := pathKey(path[len(path)-1])
	table := tableOf(path)
	known := slices.Sorted(maps.Keys(keysOf(table)))
	if table == reflect.TypeFor[Tenant]() {
		// The decoder leaves the name of an inline table out of the path.
		for _, inline := range []reflect.Type{reflect.TypeFor[Token](), reflect.TypeFor[OIDC]()} {
			known = append(known, slices.Sorted(maps.Keys(keysOf(inline)))...)
		}
	}
	best, bestDistance := "", max(len(key)/3, 1)+1
	for _, candidate := range known {
		if candidate != key && len(key) < 40 && distance(key, candidate) < bestDistance {
			best, bestDistance = candidate, distance(key, candidate)
		}
	}
	if _, topLevel := keysOf(reflect.TypeFor[Settings]())[key]; topLevel {
		return "it is a top-level key, and those go above any [table]"
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if table != reflect.TypeFor[Settings]() && table != reflect.TypeFor[Tenant]() {
		return "the keys here are " + strings.Join(known, ", ")
	}
	return "the keys are the flags of glovebox --help with underscores, and go above any [table]"
}

// distance counts the characters that are not in the longest common subsequence,
// in the longer string.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for i := range len(a) {
		previous := slices.Clone(row)
		for j := range len(b) {
			if row[j+1] = max(row[j], previous[j+1]); a[i] == b[j] {
				row[j+1] = previous[j] + 1
			}
		}
	}
	return max(len(a), len(b)) - row[len(b)]
}
