package plugin

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
)

// A Call is one use of a tool, as a model or a client sends it.
type Call struct {
	// Tool is the name of one of [Session.Tools].
	Tool string
	// Arguments is a JSON object.
	Arguments json.RawMessage
	Caller
}

// Call decodes a call, and runs it as [Session.Do] does.
func (s *Session) Call(ctx context.Context, call Call) (*Result, error) {
	return s.Do(ctx, call.Caller, Decode(call.Tool, call.Arguments))
}

// Decoded is a call whose arguments are a Go value.
type Decoded struct {
	Tool string
	// Args points to the tool's type of arguments, such as [PythonArgs]. It is nil if there is no such tool.
	Args   any
	faults arguments.Faults
}

// Decode reads a tool's JSON arguments as far as it can. What is wrong with them is left for [Session.Do], which logs
// the call and refuses it.
func Decode(tool string, text json.RawMessage) Decoded {
	call := Decoded{Tool: tool}
	i := slices.Index(ToolNames(), tool)
	if i < 0 {
		return call
	}
	if call.Args = allTools[i].handle.newArgs(); len(text) > plainjson.MaxLine {
		call.faults.Add("the call %w of 16 MiB, of which a source may have 8 MiB; keep data in workspace files, "+
			"which a case of grade names as stdin_file and stdout_file", arguments.ErrTooMany)
	} else {
		arguments.Decode(text, call.Args, &call.faults)
	}
	return call
}
