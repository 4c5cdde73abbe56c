package mcpserver

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

// A Message is a JSON-RPC message with its call's arguments taken out. They may be megabytes long, and the SDK would
// parse them six times over. So a transport gives the SDK only Rest, and puts Arguments back in the parsed request.
type Message struct {
	Rest      []byte          `json:"-"`
	Arguments json.RawMessage `json:"-"`
	Params    struct {
		Name string   `json:"name"`
		Meta mcp.Meta `json:"_meta"`
	} `json:"params"`
}

// Split reads a message as far as it can. What is wrong with it is for the SDK to say.
func Split(text []byte) (m Message) {
	rest, arguments, stream := text, jsontext.Value(nil), plainjson.NewDecoder(text)
	for _, err := stream.ReadToken(); err == nil && stream.StackDepth() > 0; _, err = stream.ReadToken() {
		if stream.StackDepth() == 2 && stream.StackPointer() == "/params/arguments" {
			if arguments, err = stream.ReadValue(); err == nil {
				end := int(stream.InputOffset())
				rest = slices.Concat(text[:end-len(arguments)], []byte("{}"), text[end:])
			}
			break
		}
	}
	_ = plainjson.Unmarshal(rest, &m)
	m.Rest, m.Arguments = rest, json.RawMessage(arguments)
	return m
}

// schedulingArgument is what Gemini CLI adds to every tool's arguments for its own use, and then passes on.
const schedulingArgument = "wait_for_previous"

// normalizeArguments undoes what clients do to a model's arguments, and returns markers for what the model should know
// of. Whatever else is wrong with them is left for the tool to refuse.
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
	return plainjson.Must(members), markers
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
