package fetch

import (
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

// Args are the arguments of http_request.
type Args struct {
	URL     string                 `json:"url" required:"true" help:"An http or https URL."`
	Method  string                 `json:"method" help:"GET (default), POST, PUT, PATCH, DELETE, HEAD or OPTIONS."`
	Headers map[string]HeaderValue `json:"headers" help:"Request headers, name to string."`
	Body    string                 `json:"body" help:"Raw request body. Not with json."`
	JSON    AnyJSON                `json:"json" help:"Any JSON value, sent as application/json. Not with body."`

	Auth Auth `json:"auth" help:"bearer takes token; basic, username and password; secret, a configured one's name."`

	Timeout         *time.Duration `json:"timeoutMs" help:"Covers the body too. Default 10000."`
	MaxBodyChars    *float64       `json:"maxBodyChars" help:"Most characters of the body to return. Default 4000."`
	FollowRedirects bool           `json:"followRedirects" help:"Follow up to 10 redirects. Default false."`

	SaveTo string `json:"saveTo" help:"Workspace file to write the whole body to. Use it for binary or large bodies."`
}

// An Auth says how a request authenticates.
type Auth struct {
	Type     string  `json:"type" required:"true" enum:"bearer,basic,secret"`
	Token    string  `json:"token"`
	Username *string `json:"username"`
	Password *string `json:"password"`
	Name     string  `json:"name"`
}

// bodyChars returns how much of the body the result shows.
func (a Args) bodyChars() int {
	// 0 asks for no body, unless it comes from a model that has filled in every number with 0.
	if a.MaxBodyChars == nil || *a.MaxBodyChars == 0 && a.Timeout != nil && *a.Timeout == 0 {
		return defaultMaxChars
	}
	return int(max(min(*a.MaxBodyChars, maxRead), -1))
}

// BodyBytes returns the most bytes of the body that the result may hold.
func (a Args) BodyBytes() int64 { return int64(a.bodyChars()) * utf8.UTFMax }

// A HeaderValue may be a number, a boolean or a list of strings in JSON too, as in dsh-http.
type HeaderValue string

// Schema allows any value.
func (HeaderValue) Schema() schema.Schema { return schema.Schema{} }

// UnmarshalJSON reads each of those forms.
func (v *HeaderValue) UnmarshalJSON(text []byte) error {
	var list []string
	switch {
	case text[0] == '"':
		return json.Unmarshal(text, (*string)(v))
	case text[0] != '[' && text[0] != '{':
		*v = HeaderValue(text)
	case json.Unmarshal(text, &list) == nil:
		*v = HeaderValue(strings.Join(list, ","))
	default:
		return errors.New("must be a string")
	}
	return nil
}

// AnyJSON is a value as it was written.
type AnyJSON struct{ json.RawMessage }

// Schema names every type, because Claude Code sends an argument that has none as a string.
func (AnyJSON) Schema() schema.Schema {
	return schema.Schema{OneOf: []schema.Schema{
		{Type: "object", AdditionalProperties: true}, {Type: "array", Items: &schema.Schema{}},
		{Type: "string"}, {Type: "number"}, {Type: "boolean"}, {Type: "null"},
	}}
}
