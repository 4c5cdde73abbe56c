package compat

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestTools(t *testing.T) {
	t.Parallel()
	serve := newUser(t).command(append([]string{"serve", "--pool", "0"}, testenv.Backend(t, "native")...)...)
	// The arguments of an escalation are offered only to a client that can ask a person.
	options := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, options)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: serve}, nil)
	must(t, err)
	defer session.Close()

	current := facts{}
	for tool, err := range session.Tools(t.Context(), nil) {
		must(t, err)
		current.addInput(tool.Name+" input", asSchema(t, tool.InputSchema))
		current.addOutput(tool.Name+" output", asSchema(t, tool.OutputSchema))
	}
	eachRelease(t, func(t *testing.T, release string) { check(t, release, "tools.txt", current) })
}

func asSchema(t *testing.T, value any) *jsonschema.Schema {
	text, err := json.Marshal(value)
	must(t, err)
	var schema jsonschema.Schema
	must(t, json.Unmarshal(text, &schema))
	return &schema
}

// addInput describes what a caller may send. It may grow to accept more.
func (f facts) addInput(subject string, schema *jsonschema.Schema) {
	for _, name := range typesOf(schema) {
		f.add(subject, "accepts %s", name)
	}
	for _, each := range alternatives(schema) {
		for _, name := range each.Required {
			f.add(subject, "requires %s", name)
		}
		for _, value := range each.Enum {
			f.add(subject, "requires one of the listed values")
			f.add(subject, "lists %v", value)
		}
		for suffix, part := range partsOf(each) {
			f.addInput(subject+suffix, part)
		}
	}
}

// addOutput describes what a caller may rely on. The types are one fact, since a further one would surprise a reader.
func (f facts) addOutput(subject string, schema *jsonschema.Schema) {
	f.add(subject, "is %s", strings.Join(typesOf(schema), " or "))
	for _, each := range alternatives(schema) {
		for _, name := range each.Required {
			f.add(subject, "always has %s", name)
		}
		for _, value := range each.Enum {
			f.add(subject, "lists %v", value)
		}
		for suffix, part := range partsOf(each) {
			f.addOutput(subject+suffix, part)
		}
	}
}

func alternatives(schema *jsonschema.Schema) []*jsonschema.Schema {
	if choices := slices.Concat(schema.OneOf, schema.AnyOf); len(choices) > 0 {
		return append(choices, schema)
	}
	return []*jsonschema.Schema{schema}
}

func typesOf(schema *jsonschema.Schema) (names []string) {
	for _, each := range alternatives(schema) {
		names = append(names, each.Types...)
		if each.Type != "" {
			names = append(names, each.Type)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 0 || slices.Equal(names, []string{"array", "boolean", "null", "number", "object", "string"}) {
		return []string{"anything"}
	}
	return names
}

// partsOf returns the schemas of an object's fields or an array's items, by what each adds to the subject.
func partsOf(schema *jsonschema.Schema) map[string]*jsonschema.Schema {
	parts := map[string]*jsonschema.Schema{}
	for name, property := range schema.Properties {
		parts["."+name] = property
	}
	if schema.Items != nil {
		parts["[]"] = schema.Items
	}
	// "additionalProperties": false is read as a schema with Not.
	if others := schema.AdditionalProperties; others != nil && others.Not == nil {
		parts[".*"] = others
	}
	return parts
}

func TestOnlyBreakingChangesToSchemasFail(t *testing.T) {
	const (
		optional = `{"properties": {"a": {"type": "string"}}}`
		required = `{"properties": {"a": {"type": "string"}}, "required": ["a"]}`
	)
	for _, change := range []struct {
		before, after             string
		breaksInput, breaksOutput bool
	}{
		{optional, `{"properties": {"a": {"type": "string"}, "b": {"required": ["c"]}}}`, false, false},
		{optional, `{"properties": {}}`, true, true},
		{optional, `{"properties": {"a": {"type": "integer"}}}`, true, true},
		{optional, `{"properties": {"a": {"type": ["string", "null"]}}}`, false, true},
		{optional, `{"properties": {"a": {"type": "string", "enum": ["x"]}}}`, true, false},
		{optional, required, true, false},
		{required, optional, false, true},
	} {
		for _, side := range []struct {
			describe func(facts, string, *jsonschema.Schema)
			breaking bool
		}{{facts.addInput, change.breaksInput}, {facts.addOutput, change.breaksOutput}} {
			before, after := facts{}, facts{}
			side.describe(before, "tool", asSchema(t, json.RawMessage(change.before)))
			side.describe(after, "tool", asSchema(t, json.RawMessage(change.after)))
			if broken := breaks(before, after); len(broken) > 0 != side.breaking {
				t.Errorf("from %s to %s: got %q", change.before, change.after, broken)
			}
		}
	}
}
