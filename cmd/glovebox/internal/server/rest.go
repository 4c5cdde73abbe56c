package server

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// maxUpload is the session's limit, known here to refuse a file before it is sent.
const maxUpload = 1 << 30

// maxEntries is the most entries in one answer about a folder.
const maxEntries = 10000

//go:embed openapi.json
var openAPI string

func (s *Server) callTool(x *exchange) error {
	body, err := s.readBody(x)
	if err != nil {
		return err
	}
	if holder := s.holderOf(x.request.Context(), subjectOf(x.parameter, body)); holder != "" {
		return s.options.Peers.relay(x, holder, body)
	}
	call := plugin.Call{Tool: x.parameter, Arguments: body}
	result, err := s.call(x.request.Context(), call)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, result.JSON)
}

func (*Server) getFile(x *exchange) error {
	if x.parameter == "" || strings.HasSuffix(x.parameter, "/") {
		return listFolder(x)
	}
	return x.caller.tenant.session.ReadFile(x.request.Context(), x.parameter, func(content io.ReadSeeker) {
		// Programs write these files, so none is offered as a type that a browser runs.
		x.Header().Set("Content-Type", "application/octet-stream")
		if strings.HasSuffix(x.parameter, ".png") {
			x.Header().Set("Content-Type", "image/png")
		}
		// With several ranges, a goroutine could go on reading after we return.
		if strings.Contains(x.request.Header.Get("Range"), ",") {
			x.request.Header.Del("Range")
		}
		http.ServeContent(rangeErrors{x}, x.request, "", time.Time{}, content)
	})
}

func listFolder(x *exchange) error {
	after := x.request.URL.Query().Get("after")
	found, err := x.caller.tenant.session.ListFolder(x.request.Context(), x.parameter, after, maxEntries+1)
	if err != nil {
		return err
	}
	type entry struct {
		Name string `json:"name"`
		Type string `json:"type"`
		Size int64  `json:"size"`
	}
	listing := struct {
		Entries   []entry `json:"entries"`
		Truncated bool    `json:"truncated,omitempty"`
	}{[]entry{}, len(found) > maxEntries}
	for _, info := range found[:min(len(found), maxEntries)] {
		each := entry{Name: info.Name(), Type: "other"}
		switch info.Mode().Type() {
		case 0:
			each.Type, each.Size = "file", info.Size()
		case fs.ModeDir:
			each.Type = "directory"
		case fs.ModeSymlink:
			each.Type = "link"
		}
		listing.Entries = append(listing.Entries, each)
	}
	return x.reply(http.StatusOK, listing)
}

// rangeErrors puts our error in place of ServeContent's plain text.
type rangeErrors struct{ *exchange }

func (r rangeErrors) WriteHeader(status int) {
	if status == http.StatusRequestedRangeNotSatisfiable {
		r.fail(problem{"range", "the Range is malformed or lies outside the file; HEAD gives the file's size"})
	}
	r.exchange.WriteHeader(status)
}

func (r rangeErrors) Write(p []byte) (int, error) {
	if r.status == http.StatusRequestedRangeNotSatisfiable {
		return len(p), nil
	}
	return r.exchange.Write(p)
}

func (*Server) putFile(x *exchange) error {
	switch {
	case x.request.ContentLength > maxUpload:
		return problem{"too_large", "the file is over the limit of 1 GiB; send it in parts"}
	case x.request.Header.Get("Content-Range") != "":
		return problem{"invalid", "an upload cannot be resumed; send the whole file, without Content-Range"}
	}
	path, operation, err := x.caller.tenant.session.WriteFile(x.request.Context(), x.parameter, x)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if operation == "create" {
		status = http.StatusCreated
	}
	return x.reply(status, map[string]string{"path": path, "operation": operation})
}

func (*Server) deleteFile(x *exchange) error {
	path, err := x.caller.tenant.session.RemoveFile(x.request.Context(), x.parameter)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, map[string]string{"path": path, "operation": "delete"})
}

// describe serves openapi.json, with a path for each of this tenant's tools in
// place of the one for any tool.
func (s *Server) describe(x *exchange) error {
	var document map[string]any
	if err := json.Unmarshal([]byte(openAPI), &document); err != nil {
		return err
	}
	document["info"].(map[string]any)["version"] = s.options.Version
	paths := document["paths"].(map[string]any)
	schemas := document["components"].(map[string]any)["schemas"].(map[string]any)
	template, err := json.Marshal(paths["/v1/tools/{name}"])
	if err != nil {
		return err
	}
	delete(paths, "/v1/tools/{name}")
	for _, tool := range x.caller.tenant.session.Tools(x.request.Context(), false) {
		var path map[string]map[string]any
		if err := json.Unmarshal(bytes.ReplaceAll(template, []byte("{name}"), []byte(tool.Name)), &path); err != nil {
			return err
		}
		path["post"]["description"] = tool.Description
		paths["/v1/tools/"+tool.Name] = path
		schemas[tool.Name+"_arguments"], schemas[tool.Name+"_result"] = tool.Input, tool.Output
	}
	return x.reply(http.StatusOK, document)
}
