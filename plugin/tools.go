package plugin

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

// allTools is every tool, in the order in which a model reads them. Dispatch, the schemas, the routes and the OpenAPI
// description all come from this list.
var allTools = []tool{
	pythonTool, execTool, replTool, undoTool, changesTool, httpTool,
	jobListTool, jobOutputTool, jobKillTool, gradeTool,
}

// A tool is all that there is to one tool.
type tool struct {
	name string
	// describe returns the Description and the hints. The rest of a Tool is filled in from the other fields.
	describe func(describer) Tool
	// results has a zero value of each type that the tool returns.
	results []any
	handle  handler
}

// A handler serves one call. Unless it returns an error, it ends the call's audit record or has a job do so.
type handler struct {
	newArgs func() any
	call    func(c *invocation, ctx context.Context, args any) (*Result, error)
}

// handlerFor returns the handler of a tool whose arguments are the fields of A, with the tags of package arguments.
func handlerFor[A any](handle func(*invocation, context.Context, A) (*Result, error)) handler {
	return handler{
		newArgs: func() any { return new(A) },
		call: func(c *invocation, ctx context.Context, args any) (*Result, error) {
			return handle(c, ctx, *args.(*A))
		},
	}
}

// A Tool describes a tool to a model.
type Tool struct {
	Name, Description string
	// Input and Output are JSON Schemas.
	Input, Output json.RawMessage
	// ReadOnly: it changes nothing. OpenWorld: it can reach other machines. Idempotent: a second call adds nothing.
	ReadOnly, OpenWorld, Idempotent bool
}

// Tools describes the tools as they behave in this configuration. With scoped, it leaves out the mode and the
// workspace, which each call's [Scope] will set. pythonVersion may be "", since learning it takes a sandbox.
func (s *Session) Tools(pythonVersion string, scoped bool) []Tool {
	here := describer{Session: s, scoped: scoped, version: pythonVersion}
	var described []Tool
	for _, t := range s.tools {
		input, output := arguments.Schema(t.handle.newArgs()), schema.Of(t.results[0], t.results[1:]...)
		description := t.describe(here)
		description.Name = t.name
		description.Input, description.Output = plainjson.Must(input), plainjson.Must(output)
		described = append(described, description)
	}
	return described
}

// ToolNames lists the names that [Config.Tools] may hold.
func ToolNames() []string { return namesOf(allTools) }

// chooseTools returns the tools of these names, or all for none.
func chooseTools(names []string) ([]tool, error) {
	if len(names) == 0 {
		return allTools, nil
	}
	for _, name := range names {
		if !slices.Contains(namesOf(allTools), name) {
			return nil, refusal.Invalid.Errorf("--tools: %w", noSuchTool(name, allTools))
		}
	}
	return slices.DeleteFunc(slices.Clone(allTools), func(t tool) bool { return !slices.Contains(names, t.name) }), nil
}

// toolNamed returns an offered tool, or one that refuses. That one's name keeps a caller's text out of the audit log.
func (s *Session) toolNamed(name string) tool {
	if i := slices.Index(namesOf(s.tools), name); i >= 0 {
		return s.tools[i]
	}
	refuse := func(*invocation, context.Context, any) (*Result, error) { return nil, noSuchTool(name, s.tools) }
	return tool{name: "unknown", handle: handler{call: refuse}}
}

func noSuchTool(name string, tools []tool) error {
	return refusal.NotFound.Errorf("there is no tool %.40q; the tools are %s", name, strings.Join(namesOf(tools), ", "))
}

func namesOf(tools []tool) (names []string) {
	for _, t := range tools {
		names = append(names, t.name)
	}
	return names
}
