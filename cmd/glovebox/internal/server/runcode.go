package server

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin"
)

// This file speaks SandboxFusion's protocol, which training and evaluation tools use, by way of the grade tool.

const (
	maxFusionStream = 1 << 20
	maxFusionFiles  = 1000
)

type fusionRequest struct {
	Code     *string `json:"code"`
	Language string  `json:"language"`
	// RunTimeout is in seconds.
	RunTimeout float64 `json:"run_timeout"`
	MemoryMB   float64 `json:"memory_limit_MB"`
	Stdin      string  `json:"stdin"`
	// A file that is null is left out.
	Files      map[string][]byte `json:"files"`
	FetchFiles []string          `json:"fetch_files"`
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
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return problem{"invalid", "one of files is not standard base64: " + err.Error()}
	}
	if err != nil || request.Code == nil || request.Language == "" {
		return problem{"invalid", `the body must be a JSON object such as {"code": "print(1)", "language": "python"}`}
	}
	if max(len(request.Files), len(request.FetchFiles)) > maxFusionFiles {
		return problem{"too_large", fmt.Sprintf("files and fetch_files may each name %d files", maxFusionFiles)}
	}
	response := fusionResponse{Status: "SandboxError", Files: map[string][]byte{}}
	if request.Language != "python" && request.Language != "pytest" {
		response.Message = fmt.Sprintf("the language %.40q is not offered; use python or pytest", request.Language)
		return x.reply(http.StatusOK, response)
	}
	var stdout, stderr head
	from := s.onBehalfOf(x.caller, plugin.Caller{Console: &plugin.Console{Stdout: &stdout, Stderr: &stderr}})
	result, err := x.caller.tenant.session.Grade(x.request.Context(), from, request.asGrade())
	if err != nil {
		response.Message = err.Error()
		return x.reply(http.StatusOK, response)
	}

	only := result.Value.Cases[0]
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
func (r fusionRequest) asGrade() plugin.GradeArgs {
	name := "code_" + rand.Text()[:8] + ".py" // It must be none of the request's files.
	code := cmp.Or(*r.Code, "\n")
	args := plugin.GradeArgs{
		Files:    map[string]plugin.GradeFile{name: []byte(code)},
		CodeFile: name,
		Cases:    []plugin.GradeCase{{Stdin: r.Stdin}},
		Collect:  r.FetchFiles,
		Timeout:  time.Duration(min(cmp.Or(max(r.RunTimeout, 0), 10), 1e9) * float64(time.Second)),
	}
	for path, content := range r.Files {
		if content != nil {
			args.Files[path] = content
		}
	}
	if r.MemoryMB > 0 {
		args.Memory = fmt.Sprintf("%.0fMiB", max(r.MemoryMB, 32))
	}
	if r.Language == "pytest" {
		args.Argv = []string{"python3", "-m", "pytest", name}
	} else {
		args.Code = code
	}
	return args
}

// A head keeps the start of a stream.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxFusionStream-len(*h))]...)
	return len(p), nil
}
