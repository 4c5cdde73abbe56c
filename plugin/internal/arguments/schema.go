package arguments

import (
	"cmp"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

// A Describer is a type of argument that gives its own schema: one that decodes itself, or whose description is too
// long for a tag.
type Describer interface{ Schema() schema.Schema }

// Schema describes what [Decode] takes for the struct that args points to.
func Schema(args any) schema.Schema { return describe(reflect.TypeOf(args)) }

func describe(t reflect.Type) schema.Schema {
	if t.Kind() == reflect.Pointer {
		return describe(t.Elem())
	}
	if own, ok := reflect.Zero(t).Interface().(Describer); ok {
		return own.Schema()
	}
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return schema.Schema{Type: "number"}
	case t.Kind() == reflect.Slice:
		return schema.Schema{Type: "array", Items: new(describe(t.Elem()))}
	case t.Kind() == reflect.Map:
		if values := describe(t.Elem()); !reflect.ValueOf(values).IsZero() {
			return schema.Schema{Type: "object", AdditionalProperties: values}
		}
		return schema.OfType(t)
	case t.Kind() != reflect.Struct:
		return schema.OfType(t)
	}
	object := schema.Schema{Type: "object", Properties: schema.Properties{}, AdditionalProperties: false}
	for name, field := range fieldsOf(t) {
		property := describe(field.Type)
		property.Description = cmp.Or(field.Tag.Get("help"), property.Description)
		if values := field.Tag.Get("enum"); values != "" {
			property.Enum = strings.Split(values, ",")
		}
		if object.Properties[name] = property; field.Tag.Get("required") == "true" {
			object.Required = append(object.Required, name)
		}
	}
	return object
}

// fieldsOf yields a struct's arguments by name, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(t) {
			if name := field.Tag.Get("json"); name != "" && name != "-" && !yield(name, field) {
				return
			}
		}
	}
}
