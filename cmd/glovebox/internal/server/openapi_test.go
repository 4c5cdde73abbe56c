package server_test

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
)

// A description is the OpenAPI document that the server gave.
type description struct {
	*testing.T
	root object
}

// at walks down from node, following references, and returns nil for what is missing.
func (d description) at(node any, keys ...string) any {
	table, _ := node.(object)
	if ref, ok := table["$ref"].(string); ok {
		return d.at(d.at(d.root, strings.Split(ref, "/")[1:]...), keys...)
	}
	if len(keys) == 0 {
		return node
	}
	return d.at(table[keys[0]], keys[1:]...)
}

// fits checks text against the JSON schema of a request body or a response.
func (d description) fits(part any, text string) {
	d.Helper()
	var schema jsonschema.Schema
	var value any
	node := d.at(part, "content", "application/json", "schema")
	if node == nil || json.Unmarshal([]byte(encode(node)), &schema) != nil ||
		json.Unmarshal([]byte(text), &value) != nil {
		d.Fatalf("%v has no schema for %s", part, text)
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		err = resolved.Validate(value)
	}
	if err != nil {
		d.Errorf("%s: %v", text, err)
	}
	fields, _ := value.(object)
	for field := range fields {
		if schema.Properties != nil && schema.Properties[field] == nil {
			d.Errorf("%s: %s is not described", text, field)
		}
	}
}

func TestOpenAPI(t *testing.T) {
	s := newSite(t)
	address, _ := origin(t)
	s.configure(s.tenant("alice", "allow_net = ['"+address+"']"))
	s.start()
	text := expect(t, s.send("alice", "GET", "/v1/openapi.json", ""), 200).body
	d := description{T: t}
	s.must(json.Unmarshal([]byte(text), &d.root))
	for _, ref := range regexp.MustCompile(`"\$ref":"(.*?)"`).FindAllStringSubmatch(text, -1) {
		if d.at(object{"$ref": ref[1]}) == nil {
			t.Errorf("%s leads nowhere", ref[1])
		}
	}

	described := map[string]bool{}
	for path, item := range d.root["paths"].(object) {
		for method, operation := range item.(object) {
			if method == "parameters" {
				continue
			}
			method, open := strings.ToUpper(method), d.at(operation, "security") != nil
			described[method+" "+regexp.MustCompile(`tools/.*`).ReplaceAllString(path, "tools/{name}")] = open
			expect(t, s.send("", method, path, ""), map[bool]int{true: 200, false: 401}[open])
		}
	}
	if !maps.Equal(described, server.Routes()) {
		t.Errorf("the description has %v, and the server %v", described, server.Routes())
	}
	var codes []string
	s.must(json.Unmarshal([]byte(encode(d.at(d.root, "components", "schemas", "error", "properties", "error",
		"properties", "code", "enum"))), &codes))
	if slices.Sort(codes); !slices.Equal(codes, slices.Sorted(maps.Keys(server.Statuses()))) {
		t.Errorf("the description has the codes %v", codes)
	}

	for _, c := range []struct {
		route, body string
		status      int
	}{
		{"POST /v1/tools/python",
			`{"code": "print('x' * 99999); open('/etc/x', 'w')", "save_to": "a.py", "timeout_ms": 60000}`, 200},
		{"POST /v1/tools/python", `{"code": "import time; time.sleep(600)", "run_in_background": true}`, 200},
		{"POST /v1/tools/job_list", `{}`, 200},
		{"POST /v1/tools/job_output", `{"job_id": "python-1"}`, 200},
		{"POST /v1/tools/job_kill", `{"job_id": "python-1"}`, 200},
		{"POST /v1/tools/job_output", `{"job_id": "python-1", "wait": true}`, 200},
		{"POST /v1/tools/job_kill", `{"job_id": "python-9"}`, 404},
		{"POST /v1/tools/http_request", `{"url": "http://` + address + `"}`, 200},
		{"POST /v1/tools/http_request", `{"url": "no url"}`, 200},
		{"POST /v1/tools/python", `{"code": `, 400},
		{"POST /v1/tools/python", `{"code": "pass", "save_to": "../a.py"}`, 403},
		{"GET /v1/files/{path}", "", 404}, {"PUT /v1/files/{path}", "", 201}, {"PUT /v1/files/{path}", "", 200},
		{"GET /v1/runs", "", 200}, {"DELETE /v1/runs/{id}", "", 404}, {"DELETE /v1/files/{path}", "", 200},
		{"GET /v1/replica", "", 200}, {"GET /v1/ping", "", 200},
		{"POST /run_code", `{"code": "print(1)", "language": "python"}`, 200},
		{"POST /v1/tools/exec", `{"command": "touch b"}`, 200}, {"POST /v1/tools/undo", `{}`, 200},
		{"GET /healthz", "", 200}, {"GET /readyz", "", 200},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		operation := d.at(d.root, "paths", path, strings.ToLower(method))
		a := expect(t, s.send("alice", method, path, c.body), c.status)
		if c.status < 400 {
			d.fits(d.at(operation, "responses", strconv.Itoa(c.status)), a.body)
		} else {
			d.fits(d.at(operation, "responses", "default"), a.body)
		}
		if c.status == 200 && method == "POST" {
			d.fits(d.at(operation, "requestBody"), c.body)
		}
	}
	expect(t, s.send("alice", "POST", "/v1/tools/ruby", "{}"), 404, "not_found")
	expect(t, s.send("alice", "GET", "/v2", ""), 404, "not_found")
	if allow := expect(t, s.send("alice", "GET", "/mcp", ""), 405).header.Get("Allow"); allow != "POST, DELETE" {
		t.Errorf("Allow is %q", allow)
	}
}
