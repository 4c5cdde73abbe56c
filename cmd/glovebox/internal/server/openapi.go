package server

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"net/http"
)

//go:embed openapi.json
var openAPI string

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
	session := x.caller.tenant.session
	for _, tool := range session.Tools(session.PythonVersion(x.request.Context(), false), false) {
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
