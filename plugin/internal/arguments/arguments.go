// Package arguments decodes a tool's JSON arguments into a struct, and describes that struct as a JSON Schema. So each
// argument is declared once, as a field with these tags:
//
//	json      its name; a field with "-" is for Go callers alone
//	help      its description for a model
//	enum      the values that the schema lists
//	required  "true" if the schema demands it
//	max       the most entries in a list; by default 10,000
//
// The tool itself checks enum and required, since Go callers skip the decoding. A [time.Duration] is a number of
// milliseconds.
//
// Some models fill in every optional argument, so one that is null, "", [] or {} counts as absent. A pointer tells ""
// and 0 from absent. Others send every argument as a string, so "5000", "false" and "[1]" are taken as meant.
package arguments

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

const (
	// maxMembers bounds the members of one object. No tool has nearly so many arguments.
	maxMembers = 1000
	maxEntries = 10000
)

// Decode fills the struct that into points to. It goes on after a fault, so that one retry can mend a call. No text at
// all is an empty object.
func Decode(text json.RawMessage, into any, faults *Faults) {
	text = bytes.TrimSpace(text)
	if len(text) > 0 && string(text) != "null" {
		decoder{faults}.object("", text, reflect.ValueOf(into).Elem())
	}
}

// Empty reports whether a value counts as absent.
func Empty(value json.RawMessage) bool {
	if len(value) == 0 || string(value) == "null" || string(value) == `""` {
		return true
	}
	return (value[0] == '[' || value[0] == '{') && len(bytes.TrimSpace(value[1:len(value)-1])) == 0
}

// A decoder's methods take valid JSON, and the path by which a fault names it, such as cases[0].stdin.
type decoder struct{ *Faults }

func (d decoder) value(path string, text json.RawMessage, into reflect.Value, limit int) {
	if text == nil || string(text) == "null" {
		return
	}
	if custom, ok := into.Addr().Interface().(json.Unmarshaler); ok {
		if err := custom.UnmarshalJSON(text); err != nil {
			d.Add("%s %w", path, err)
		}
		return
	}
	kind := into.Kind()
	if kind != reflect.String && kind != reflect.Pointer {
		text = unquoted(text)
	}
	switch {
	case kind == reflect.Pointer:
		if into.Type().Elem().Kind() == reflect.String || !Empty(text) {
			into.Set(reflect.New(into.Type().Elem()))
			d.value(path, text, into.Elem(), limit)
		}
	case kind == reflect.Slice && text[0] == '[':
		d.list(path, text, into, limit)
	case Empty(text):
	case kind == reflect.Struct:
		d.object(path, text, into)
	case kind == reflect.Map:
		d.dictionary(path, text, into)
	case into.Type() == reflect.TypeFor[time.Duration]():
		d.milliseconds(path, text, into)
	case plainjson.Unmarshal(text, into.Addr().Interface()) != nil:
		d.Add("%s must be %s", path, typeName(into.Type()))
	}
}

// unquoted returns the number, boolean, list or object that a string holds, or else text as it is.
func unquoted(text json.RawMessage) json.RawMessage {
	var inner string
	if text[0] != '"' || plainjson.Unmarshal(text, &inner) != nil {
		return text
	}
	switch inner = strings.TrimSpace(inner); {
	case strings.EqualFold(inner, "true"), strings.EqualFold(inner, "false"):
		return []byte(strings.ToLower(inner))
	case plainjson.Unmarshal([]byte(inner), new(json.RawMessage)) == nil && inner[0] != '"':
		return []byte(inner)
	}
	return text
}

func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String {
		return "a list of strings"
	}
	return map[string]string{
		"string": "a string", "boolean": "true or false", "number": "a number", "integer": "a whole number",
		"array": "a list",
	}[describe(t).Type]
}

func (d decoder) milliseconds(path string, text json.RawMessage, into reflect.Value) {
	const thirtyYears = 1e12 // Much more than this would overflow a Duration.
	var ms float64
	switch {
	case plainjson.Unmarshal(text, &ms) != nil:
		d.Add("%s must be a number", path)
	case ms < 0:
		d.Add("%s must be positive", path)
	case ms > 0:
		into.SetInt(int64(min(max(ms, 1), thirtyYears)) * int64(time.Millisecond))
	}
}

// list takes the entries one at a time, so that it can stop as soon as there are too many.
func (d decoder) list(path string, text json.RawMessage, into reflect.Value, limit int) {
	list := reflect.MakeSlice(into.Type(), 0, 0)
	stream := plainjson.NewDecoder(text)
	for _, _ = stream.ReadToken(); stream.PeekKind() != ']'; {
		entry, _ := stream.ReadValue()
		switch {
		case list.Len() == limit:
			d.Add("%s %w of %d entries", path, ErrTooMany, limit)
			return
		case into.Type().Elem().Kind() == reflect.String && entry[0] != '"':
			d.Add("%s must be a list of strings", path)
			return
		}
		item := reflect.New(into.Type().Elem()).Elem()
		d.value(fmt.Sprintf("%s[%d]", path, list.Len()), json.RawMessage(entry), item, maxEntries)
		list = reflect.Append(list, item)
	}
	into.Set(list)
}

func (d decoder) object(path string, text json.RawMessage, into reflect.Value) {
	members := d.members(path, text)
	if path != "" {
		path += "."
	}
	var known []string
	for name, field := range fieldsOf(into.Type()) {
		limit, err := strconv.Atoi(field.Tag.Get("max"))
		if err != nil {
			limit = maxEntries
		}
		d.value(path+name, members[name], into.FieldByIndex(field.Index), limit)
		known = append(known, name)
		delete(members, name)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		slices.Sort(known)
		d.Add("there is no argument %.40q (there are: %s)", path+name, strings.Join(known, ", "))
	}
}

// dictionary decodes an object whose keys are the caller's own, such as headers.
func (d decoder) dictionary(path string, text json.RawMessage, into reflect.Value) {
	members := d.members(path, text)
	into.Set(reflect.MakeMap(into.Type()))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if string(members[name]) != "null" {
			item := reflect.New(into.Type().Elem()).Elem()
			d.value(fmt.Sprintf("%s[%.100q]", path, name), members[name], item, maxEntries)
			into.SetMapIndex(reflect.ValueOf(name).Convert(into.Type().Key()), item)
		}
	}
}

// members splits an object, whose syntax it checks. It stops as soon as there are too many.
func (d decoder) members(path string, text json.RawMessage) map[string]json.RawMessage {
	if path == "" {
		path = allArguments
	}
	members := map[string]json.RawMessage{}
	stream := plainjson.NewDecoder(text)
	first, _ := stream.ReadToken()
	valid := first.Kind() == '{'
	for count := 0; valid && stream.PeekKind() == '"'; count++ {
		if count == maxMembers {
			names := slices.Sorted(maps.Keys(members))
			d.Add("%s cannot have over %d members; these begin %.40q", path, maxMembers, names[:min(len(names), 3)])
			return nil
		}
		token, nameErr := stream.ReadToken()
		name := token.String()
		value, err := stream.ReadValue()
		members[name], valid = json.RawMessage(value), nameErr == nil && err == nil
	}
	if _, err := stream.ReadToken(); !valid || err != nil || stream.InputOffset() < int64(len(text)) {
		d.Add("%s must be a JSON object", path)
		return nil
	}
	return members
}
