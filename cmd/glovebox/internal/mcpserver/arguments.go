package mcpserver

import (
	"bytes"
	"encoding/json"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

// schedulingArgument is what Gemini CLI adds to every tool's arguments for its own use, and then passes on.
const schedulingArgument = "wait_for_previous"

// normalizeArguments undoes what clients do to a model's arguments, and returns markers for what the model should know
// of.
// Whatever else is wrong with them is left for the tool to refuse.
func normalizeArguments(tool string, arguments json.RawMessage) (normalized json.RawMessage, markers []string) {
	hasJSON := tool == "http_request" && bytes.Contains(arguments, []byte(`"json"`))
	if !hasJSON && !bytes.Contains(arguments, []byte(schedulingArgument)) {
		return arguments, nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(arguments, &members) != nil {
		return arguments, nil
	}
	delete(members, schedulingArgument)
	if value := unquote(members["json"]); hasJSON && value != nil {
		members["json"] = value
		markers = []string{"[json was a string of JSON, so it was decoded; to send such a string itself, use body]"}
	}
	normalized, err := plainjson.Marshal(members)
	if err != nil {
		return arguments, nil
	}
	return normalized, markers
}

// unquote returns the object or array whose JSON is in a string, or nil if quoted is anything else.
func unquote(quoted json.RawMessage) json.RawMessage {
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return nil
	}
	value := bytes.TrimSpace([]byte(text))
	if !json.Valid(value) || value[0] != '{' && value[0] != '[' {
		return nil
	}
	return value
}
