package plugin

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/policy"
)

var toolNames = []string{"python", "http_request", "job_list", "job_output", "job_kill"}

//go:embed schema/*.json
var schemas embed.FS

// A Tool describes a tool to a model.
type Tool struct {
	Name, Description string
	// Input and Output are JSON Schemas.
	Input, Output json.RawMessage
	// ReadOnly: it changes nothing. OpenWorld: it can reach other machines.
	ReadOnly, OpenWorld bool
}

// Tools describes the tools as they behave in this configuration. To learn the
// Python version it starts a sandbox; if that fails or ctx ends, it leaves the
// version out. With scoped, it leaves out the mode and the workspace, which
// each call's [Scope] will set.
func (s *Session) Tools(ctx context.Context, scoped bool) []Tool {
	p := s.config.Policy
	mode := p.Lower("")
	sealed := programNetwork(p).ForPrograms().Closed()
	tools := []Tool{
		{Name: "python", Description: s.describePython(ctx, scoped), OpenWorld: !sealed || mode == policy.DangerFullAccess,
			ReadOnly: sealed && !scoped && p.Lower(policy.DangerFullAccess) == policy.ReadOnly},
		{Name: "http_request", Description: s.describeHTTP(), OpenWorld: true,
			Input: encode(fetch.Input()), Output: encode(fetch.Output())},
		{Name: "job_list", Description: "List background python jobs and their status.", ReadOnly: true},
		{Name: "job_output", Description: "Read a background job's output since the last read, and how it ended once it has.", ReadOnly: true},
		{Name: "job_kill", Description: "Stop a background job and everything it started."},
	}
	for i, tool := range tools {
		if tool.Input == nil {
			tools[i].Input, tools[i].Output = schemaOf(tool.Name+".in"), schemaOf(tool.Name+".out")
		}
	}
	return tools
}

// schemaOf reads a schema, and splices in the properties that two of them
// share: DeepSeek Harness knows no $ref.
func schemaOf(name string) json.RawMessage {
	read := func(name string) (schema map[string]any) {
		text, _ := schemas.ReadFile("schema/" + name + ".json")
		if err := json.Unmarshal(text, &schema); err != nil {
			panic(err)
		}
		return schema
	}
	schema := read(name)
	if name == "python.out" || name == "job_output.out" {
		for property, value := range read("ending") {
			schema["properties"].(map[string]any)[property] = value
		}
	}
	return encode(schema)
}

func (s *Session) describePython(ctx context.Context, scoped bool) string {
	p := s.config.Policy
	mode := p.Lower("")
	text := []string{fmt.Sprintf("Run a Python%s program in a fresh sandbox and return its output. Variables do not carry over between calls; print what you need.", s.pythonVersion(ctx, scoped))}
	switch {
	case scoped:
		text = append(text, "It sees only the session's workspace, and writes there if the session's mode allows; /tmp is private and discarded.")
	case mode == policy.ReadOnly:
		text = append(text, fmt.Sprintf("Mode read-only: it can read the workspace (%s) and write only to a private /tmp, which is discarded.", p.Workspace))
	case mode == policy.WorkspaceWrite:
		text = append(text, fmt.Sprintf("Mode workspace-write: it can read and write the workspace (%s), except git hooks and config; /tmp is private and discarded.", p.Workspace))
	default:
		text[0] = strings.Replace(text[0], "in a fresh sandbox", "on the host, unconfined,", 1)
	}
	if network := programNetwork(p).ForPrograms(); scoped || mode != policy.DangerFullAccess {
		if network.Closed() {
			text = append(text, "It has no network; use http_request.")
		} else {
			text = append(text, "Its HTTP(S) clients can reach "+reach(network)+".")
		}
	}
	if scoped {
		text = append(text, "Under danger-full-access it runs on the host instead. matplotlib figures are saved as PNG files, and their paths returned.")
	} else {
		text = append(text, "matplotlib figures are returned as images.")
	}
	if packages := s.installation.describe(); packages != "" {
		text = append(text, packages)
	}
	return strings.Join(append(text, fmt.Sprintf("Timeout %dms by default, %dms at most.",
		p.TimeoutFor(0).Milliseconds(), p.TimeoutFor(1<<62).Milliseconds())), " ")
}

func (s *Session) pythonVersion(ctx context.Context, scoped bool) string {
	if ctx.Err() != nil || !s.enter() {
		return ""
	}
	defer s.active.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	r := &run{session: s}
	var err error
	if scoped {
		r.at = &place{owner: fileowner.For(s.config.Policy.Workspace), files: policy.Files{Mode: policy.ReadOnly}}
	} else if r.at, err = s.locate(nil, s.config.Policy.Lower("")); err != nil {
		return ""
	}
	if r.sandbox, err = s.openSandbox(ctx, r.at, nil); err != nil {
		return ""
	}
	r.release()
	return " " + r.sandbox.Version
}

func (s *Session) describeHTTP() string {
	text := "Send one HTTP request and return its status, headers and body. Any response, 404 included, is ok:true. "
	if network := s.config.Policy.Network; network.Closed() {
		text += "No host is allowed in this configuration."
	} else {
		text += "It can reach " + reach(network) + "."
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Secrets)) {
		text += fmt.Sprintf(" auth {type:\"secret\", name:%q} authenticates to %s.", name, ruleList(s.config.Secrets[name].Hosts))
	}
	return text
}

func reach(network policy.Network) string {
	switch {
	case network.Public == policy.PublicNone:
		return "only " + ruleList(network.Allow)
	case len(network.Allow) == 0:
		return "public hosts, but no private or local address"
	}
	return "public hosts, and " + ruleList(network.Allow)
}

func ruleList(rules []policy.Rule) string {
	var names []string
	for _, rule := range rules[:min(len(rules), 10)] {
		names = append(names, rule.String())
	}
	if len(rules) > len(names) {
		names = append(names, fmt.Sprintf("%d more", len(rules)-len(names)))
	}
	return strings.Join(names, ", ")
}
