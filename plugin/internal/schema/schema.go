// Package schema builds the JSON Schemas of tools.
//
// They keep to the keywords that every client knows. DeepSeek Harness has no $ref and no list of types, so shared
// parts are repeated, and a value that may be null is a oneOf.
package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A Schema describes a JSON value. The zero value allows any.
type Schema struct {
	Type        string            `json:"type,omitempty"`
	Description string            `json:"description,omitempty"`
	Enum        []string          `json:"enum,omitempty"`
	OneOf       []Schema          `json:"oneOf,omitempty"`
	Items       *Schema           `json:"items,omitempty"`
	Properties  map[string]Schema `json:"properties,omitzero"`
	Required    []string          `json:"required,omitempty"`
	// AdditionalProperties is false, a Schema for the members that Properties does not name, or nil.
	AdditionalProperties any `json:"additionalProperties,omitempty"`
}

// Properties are the members of an object, by name.
type Properties = map[string]Schema

// Of describes the JSON of a struct, so that a result and its schema cannot drift apart. A field's enum tag lists its
// values. With several structs it describes whichever of them comes, as one object.
func Of(first any, others ...any) Schema {
	all := OfType(reflect.TypeOf(first))
	for _, other := range others {
		next := OfType(reflect.TypeOf(other))
		maps.Copy(all.Properties, next.Properties)
		all.Required = slices.DeleteFunc(all.Required, func(name string) bool {
			return !slices.Contains(next.Required, name)
		})
	}
	return all
}

// OfType describes the JSON that a value of type t encodes to.
func OfType(t reflect.Type) Schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		return Schema{}
	case kind == reflect.String, t == reflect.TypeFor[[]byte](), t == reflect.TypeFor[time.Time]():
		return Schema{Type: "string"}
	case kind == reflect.Bool:
		return Schema{Type: "boolean"}
	case kind == reflect.Int, kind == reflect.Int64:
		return Schema{Type: "integer"}
	case kind == reflect.Float64:
		return Schema{Type: "number"}
	case kind == reflect.Pointer:
		return OfType(t.Elem())
	case kind == reflect.Slice:
		return Schema{Type: "array", Items: new(OfType(t.Elem()))}
	case kind == reflect.Map:
		return Schema{Type: "object", AdditionalProperties: true}
	}
	object := Schema{Type: "object", Properties: Properties{}}
	object.addFields(t, true)
	return object
}

// addFields adds the fields of a struct. Those of an embedded pointer are not always there, and so not required.
func (s *Schema) addFields(t reflect.Type, always bool) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		pointer := field.Type.Kind() == reflect.Pointer
		switch {
		case field.Anonymous && pointer:
			s.addFields(field.Type.Elem(), false)
		case field.Anonymous:
			s.addFields(field.Type, always)
		case name != "" && name != "-":
			property := OfType(field.Type)
			if values := field.Tag.Get("enum"); values != "" {
				property.Enum = strings.Split(values, ",")
			}
			if pointer && options == "" {
				property = Schema{OneOf: []Schema{property, {Type: "null"}}}
			}
			if s.Properties[name] = property; always && options == "" {
				s.Required = append(s.Required, name)
			}
		}
	}
}
