package fetch

import "github.com/glovebox-sh/glovebox/plugin/internal/schema"

// Input describes the tool's arguments.
func Input() schema.Schema {
	return schema.Object(schema.Properties{
		"url":     schema.String("An http or https URL."),
		"method":  schema.String("GET (default), POST, PUT, PATCH, DELETE, HEAD or OPTIONS."),
		"headers": {Type: "object", AdditionalProperties: true, Description: "Request headers, name to string."},
		"body":    schema.String("Raw request body. Not with json."),
		"json":    anyJSON("Any JSON value, sent as application/json. Not with body."),
		"auth": {
			Type: "object",
			Description: "bearer takes token; basic takes username and password; " +
				"secret takes the name of a credential that the operator configured.",
			Properties: schema.Properties{
				"type":     schema.Enum("", "bearer", "basic", "secret"),
				"token":    schema.String(""),
				"username": schema.String(""),
				"password": schema.String(""),
				"name":     schema.String(""),
			},
			Required: []string{"type"},
		},
		"timeoutMs":       schema.Number("Covers the body too. Default 10000."),
		"maxBodyChars":    schema.Number("Most characters of the body to return. Default 4000."),
		"followRedirects": schema.Boolean("Follow up to 10 redirects. Default false."),
		"saveTo": schema.String(
			"Workspace file to write the whole body to. Use it for binary or large bodies."),
	}, "url")
}

// anyJSON names every type, because Claude Code sends an argument that has none as a string.
func anyJSON(description string) schema.Schema {
	return schema.Schema{Description: description, OneOf: []schema.Schema{
		{Type: "object", AdditionalProperties: true}, schema.List("", schema.Schema{}),
		{Type: "string"}, {Type: "number"}, {Type: "boolean"}, {Type: "null"},
	}}
}

// Output describes a Result, whether or not it is OK.
func Output() schema.Schema { return schema.Of(Result{}) }
