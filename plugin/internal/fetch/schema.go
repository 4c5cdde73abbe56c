package fetch

// InputSchema describes the tool's arguments. Both schemas keep to the
// keywords that DeepSeek Harness accepts.
const InputSchema = `{
  "type": "object",
  "properties": {
    "url": {"type": "string", "description": "An http or https URL."},
    "method": {"type": "string", "description": "GET (default), POST, PUT, PATCH, DELETE, HEAD or OPTIONS."},
    "headers": {"type": "object", "additionalProperties": true, "description": "Request headers, name to string."},
    "body": {"type": "string", "description": "Raw request body. Not with json."},
    "json": {"description": "Any JSON value, sent as application/json. Not with body."},
    "auth": {
      "type": "object",
      "description": "bearer takes token; basic takes username and password; secret takes the name of a credential that the operator configured.",
      "properties": {
        "type": {"type": "string", "enum": ["bearer", "basic", "secret"]},
        "token": {"type": "string"},
        "username": {"type": "string"},
        "password": {"type": "string"},
        "name": {"type": "string"}
      },
      "required": ["type"]
    },
    "timeoutMs": {"type": "number", "description": "Covers the body too. Default 10000."},
    "maxBodyChars": {"type": "number", "description": "Most characters of the body to return. Default 4000."},
    "followRedirects": {"type": "boolean", "description": "Follow up to 10 redirects. Default false."},
    "saveTo": {"type": "string", "description": "Workspace file to write the whole body to. Use it for binary or large bodies."}
  },
  "required": ["url"],
  "additionalProperties": false
}`

// OutputSchema describes a Result, whether or not it is OK.
const OutputSchema = `{
  "type": "object",
  "properties": {
    "ok": {"type": "boolean", "description": "True for any response, 404 and 500 included. If false, only error is set."},
    "status": {"type": "integer"},
    "statusText": {"type": "string"},
    "durationMs": {"type": "integer"},
    "sizeBytes": {"type": "integer", "description": "Size of the whole decompressed body."},
    "truncated": {"type": "boolean", "description": "Whether text is only the start of the body."},
    "contentType": {"type": "string"},
    "headers": {"type": "object", "additionalProperties": true, "description": "Response headers, by lower-case name."},
    "redirectTo": {"type": "string", "description": "The Location of a 3xx response."},
    "json": {"description": "The body, if all of it is JSON; null if it looked like JSON and was cut."},
    "text": {"type": "string", "description": "Any other body that is not binary."},
    "note": {"type": "string", "description": "Why the body is missing or was not read to its end."},
    "saved": {
      "type": "object",
      "properties": {"path": {"type": "string"}, "operation": {"type": "string", "enum": ["create", "update"]}},
      "required": ["path", "operation"],
      "additionalProperties": false
    },
    "error": {
      "type": "object",
      "properties": {
        "stage": {"type": "string", "const": "request"},
        "code": {"type": "string", "enum": ["invalid", "denied", "dns", "connect", "tls", "timeout", "read"]},
        "message": {"type": "string"}
      },
      "required": ["stage", "code", "message"],
      "additionalProperties": false
    }
  },
  "required": ["ok"],
  "additionalProperties": false
}`
