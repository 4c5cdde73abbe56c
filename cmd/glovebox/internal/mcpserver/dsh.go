package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// metaKey is the entry of _meta that holds all that the DSH plugin and its
// server say beyond MCP: a scope with each call, a step with each elicitation
// and a feed with each job_output.
const metaKey = "sh.glovebox/dsh"

// A scope is the DSH session that a call comes from.
type scope struct {
	// Call names the call in the steps that it leads to.
	Call int
	plugin.Scope
	// Can says which of DSH's services are there.
	Can struct{ Approve, Save, Confine, Jobs bool }
}

// A step is what the plugin is asked to have DSH do, in the middle of a call.
type step struct {
	Call   int         `json:"call"`
	Name   string      `json:"name"`
	Mode   policy.Mode `json:"mode"`
	Reason string      `json:"reason,omitempty"`
	Path   string      `json:"path,omitempty"`
	Argv   []string    `json:"argv,omitempty"`
}

// An outcome is DSH's answer to a step, or else the error that it threw.
type outcome struct {
	Approval, Operation string
	Argv                []string
	Error, Code         string
}

// NewDSH returns the server for the DeepSeek Harness plugin. It alone lets its
// client choose the workspace and the mode. maxMode is the ceiling, if the operator named one.
func NewDSH(session *plugin.Session, version string, maxMode policy.Mode) *mcp.Server {
	srv := newServer(version, true)
	handler := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		from, err := scopeOf(req.Params.Meta)
		if err != nil {
			return reply(nil, err), nil
		}
		result, err := session.Call(ctx, from.call(req))
		if err != nil {
			return reply(nil, err), nil
		}
		answer := reply(result, nil)
		if read, ok := result.Value.(*plugin.JobOutput); ok {
			answer.Meta = mcp.Meta{metaKey: feedOf(read, result.Markers)}
		}
		return answer, nil
	}
	// DSH's boot waits for the list, so Python's version follows as a change to it.
	addTools(srv, session.Tools("", true), handler)
	go func() { addTools(srv, session.Tools(session.PythonVersion(context.Background(), true), true), handler) }()
	addDSHMethods(srv, session, maxMode)
	return srv
}

func decodeMeta(meta mcp.Meta, into any) error {
	text, _ := json.Marshal(meta[metaKey])
	return json.Unmarshal(text, into)
}

// scopeOf insists on a workspace, since the folder that we started in was never checked.
func scopeOf(meta mcp.Meta) (from scope, err error) {
	if err := decodeMeta(meta, &from); err != nil {
		return from, fmt.Errorf("the call's session cannot be read; "+
			"use the same version of glovebox and its plugin: %w", err)
	}
	if !filepath.IsAbs(from.Workspace) {
		return from, errors.New("the call names no workspace; " +
			"serve --dsh is for the DeepSeek Harness plugin, and a session with a folder")
	}
	return from, nil
}

func (s scope) call(req *mcp.CallToolRequest) plugin.Call {
	call := plugin.Call{Tool: req.Params.Name, Arguments: req.Params.Arguments}
	call.Caller = plugin.Caller{Scope: &s.Scope, NoJobs: !s.Can.Jobs}
	host := host{req.Session, s.Call}
	if s.Can.Approve {
		call.Approve = host.approve
	}
	if s.Can.Save {
		call.Scope.Save = host.save
	}
	if s.Can.Confine {
		call.Scope.Confine = host.confine
	}
	return call
}

// A host is DSH, as one call sees it.
type host struct {
	client *mcp.ServerSession
	call   int
}

// do sends a step as an elicitation, which is MCP's way for a server to wait on its client.
func (h host) do(ctx context.Context, s step) (got outcome, err error) {
	s.Call = h.call
	answer, err := h.client.Elicit(ctx, &mcp.ElicitParams{Mode: "form", Message: s.Name, Meta: mcp.Meta{metaKey: s}})
	if err == nil && answer != nil {
		err = decodeMeta(answer.Meta, &got)
	}
	if err == nil && got.Error != "" {
		err = errors.New(got.Error)
	}
	return got, err
}

func (h host) approve(ctx context.Context, e plugin.Escalation) error {
	if err := checkReadable(e); err != nil {
		return err
	}
	reason := fmt.Sprintf("escalate sandbox to %s: %s", e.Mode, printable(oneLine(e.Justification)))
	if grants := strings.Join(e.Grants, ", "); !e.Wider {
		reason = fmt.Sprintf("let this call %s: %s", grants, printable(oneLine(e.Justification)))
	} else if grants != "" {
		reason = fmt.Sprintf("let this call %s, and %s", grants, reason)
	}
	got, err := h.do(ctx, step{Name: "approve", Mode: e.Mode, Reason: reason})
	switch {
	case err != nil:
		return err
	case got.Approval == "allowed-once":
		return nil
	case got.Approval == "rejected":
		return errors.New("the user rejected it; do not ask again for this")
	case got.Approval == "cancelled":
		return errors.New("the question was cancelled")
	}
	return errors.New("there is nobody to ask for approval here")
}

func (h host) save(ctx context.Context, path string, mode policy.Mode) (operation string, err error) {
	got, err := h.do(ctx, step{Name: "save", Mode: mode, Path: path})
	switch {
	case got.Code == "FS_SANDBOX_DENIED":
		err = &policy.Denial{Path: path, Reason: "DSH's file policy does not allow it"}
	case got.Code == "FS_NOT_OBSERVED" || got.Code == "FS_STALE_VERSION":
		err = fmt.Errorf("%w; read the file, then send the call again", err)
	case err == nil && got.Operation == "":
		err = errors.New("DSH did not confirm the write")
	}
	return got.Operation, err
}

func (h host) confine(ctx context.Context, argv []string, mode policy.Mode) ([]string, error) {
	got, err := h.do(ctx, step{Name: "confine", Mode: mode, Argv: argv})
	if err == nil && len(got.Argv) <= len(argv) {
		err = errors.New("it did not wrap the command")
	}
	if err != nil {
		return nil, fmt.Errorf("no backend works here (glovebox doctor says why), "+
			"and neither does DSH's own sandbox: %w", err)
	}
	return got.Argv, nil
}
