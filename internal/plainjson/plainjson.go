// Package plainjson writes JSON without the escapes that are meant for HTML. With them, each <, > and & of a program's
// output would take six bytes, and a model would have to read through them.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is json.Marshal without those escapes.
func Marshal(value any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Must is Marshal for a value that always encodes: one of our own types, or one that was decoded from JSON.
func Must(value any) json.RawMessage {
	text, err := Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
