package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin"
)

// This file speaks SandboxFusion's protocol, which training and evaluation tools use, by way of the grade tool.

const maxFusionStream = 1 << 20

type fusionRequest struct {
	Code     *string `json:"code"`
	Language string  `json:"language"`
	// RunTimeout is in seconds.
	RunTimeout float64 `json:"run_timeout"`
	MemoryMB   float64 `json:"memory_limit_MB"`
	Stdin      string  `json:"stdin"`
	// Files are in base64.
	Files      map[string]*string `json:"files"`
	FetchFiles []string           `json:"fetch_files"`
}

type fusionResponse struct {
	Status  string            `json:"status"`
	Message string            `json:"message"`
	Run     *fusionRun        `json:"run_result"`
	Files   map[string][]byte `json:"files"`
	// These two are always null.
	Compile any `json:"compile_result"`
	Pod     any `json:"executor_pod_name"`
}

type fusionRun struct {
	Status     string  `json:"status"`
	Seconds    float64 `json:"execution_time"`
	ReturnCode *int    `json:"return_code"`
	Stdout     string  `json:"stdout"`
	Stderr     string  `json:"stderr"`
}

func (*Server) ping(x *exchange) error { return x.reply(http.StatusOK, "pong") }

func (s *Server) runCode(x *exchange) error {
	body, err := s.readBody(x)
	if err != nil {
		return err
	}
	var request fusionRequest
	err = json.Unmarshal(body, &request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return problem{"invalid", fmt.Sprintf("%.100s cannot be a JSON %.20s", wrong.Field, wrong.Value)}
	}
	if err != nil || request.Code == nil || request.Language == "" {
		return problem{"invalid", `the body must be a JSON object such as {"code": "print(1)", "language": "python"}`}
	}
	response := fusionResponse{Status: "SandboxError", Files: map[string][]byte{}}
	if request.Language != "python" && request.Language != "pytest" {
		response.Message = fmt.Sprintf("the language %.40q is not offered; use python or pytest", request.Language)
		return x.reply(http.StatusOK, response)
	}
	var stdout, stderr head
	call := request.asGrade()
	call.Console.Stdout, call.Console.Stderr = &stdout, &stderr
	result, err := s.call(x.request.Context(), call)
	if err != nil {
		response.Message = err.Error()
		return x.reply(http.StatusOK, response)
	}

	only := result.Value.(*plugin.Grade).Cases[0]
	response.Run = &fusionRun{
		Status:     "Finished",
		Seconds:    float64(only.DurationMs) / 1000,
		ReturnCode: only.ExitCode,
		Stdout:     string(stdout),
		Stderr:     string(stderr),
	}
	response.Status = "Failed"
	switch {
	case only.Verdict == "passed":
		response.Status = "Success"
	case only.Verdict == "time_limit":
		response.Run.Status, response.Run.ReturnCode = "TimeLimitExceeded", nil
	case only.Signal != nil:
		response.Run.ReturnCode, response.Message = new(-signals.Number(*only.Signal)), only.Summary()
	}
	for name, file := range only.Files {
		response.Files[name] = file.Content
	}
	return x.reply(http.StatusOK, response)
}

// asGrade returns a call with one case, whose code is a file among the others.
func (r fusionRequest) asGrade() plugin.Call {
	name := "code_" + rand.Text()[:8] + ".py" // It must be none of the request's files.
	code := cmp.Or(*r.Code, "\n")
	files := map[string]any{name: code}
	for path, content := range r.Files {
		if content != nil {
			files[path] = map[string]string{"base64": *content}
		}
	}
	arguments := map[string]any{
		"files":      files,
		"cases":      []map[string]string{{"stdin": r.Stdin}},
		"collect":    r.FetchFiles,
		"timeout_ms": cmp.Or(r.RunTimeout, 10) * 1000,
	}
	if r.MemoryMB > 0 {
		arguments["memory"] = fmt.Sprintf("%.0fMiB", max(r.MemoryMB, 32))
	}
	if r.Language == "pytest" {
		arguments["argv"] = []string{"python3", "-m", "pytest", name}
	} else {
		arguments["code"] = code
	}
	text, _ := json.Marshal(arguments)
	return plugin.Call{Tool: "grade", Arguments: text, Console: &plugin.Console{File: name}}
}

// A head keeps the start of a stream.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxFusionStream-len(*h))]...)
	return len(p), nil
}
