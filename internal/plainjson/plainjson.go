// Package plainjson reads and writes the JSON of calls and results.
//
// It reads with version 2 of encoding/json, which is several times faster on the long strings that calls hold. It
// writes without the escapes that are meant for HTML. With them, each <, > and & of a program's output would take six
// bytes, and a model would have to read through them.
package plainjson

import (
	"bytes"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient accepts what version 1 does: half of a surrogate pair, which a client's cut can leave, and a repeated key.
var lenient = jsonv2.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Unmarshal decodes text. After an error, into has what came before it.
func Unmarshal(text []byte, into any, options ...jsonv2.Options) error {
	return jsonv2.Unmarshal(text, into, append(options, lenient)...)
}

// NewDecoder returns a decoder whose values are slices of text, and not copies.
func NewDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
}

// Canonicalize rewrites a value, so that its spacing, escapes and order of keys make no difference.
func Canonicalize(value *json.RawMessage) error {
	return (*jsontext.Value)(value).Canonicalize(lenient, jsontext.CanonicalizeRawInts(false))
}

// Must encodes a value that always encodes: one of our own types, or one that was decoded from JSON.
func Must(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}
