package server

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin"
)

// This file speaks SandboxFusion's protocol, which training and evaluation tools use, by way of the grade tool.

const maxFusionFiles = 1000

type fusionRequest struct {
	Code     *string `json:"code"`
	Language string  `json:"language"`
	// The timeouts are in seconds.
	CompileTimeout float64 `json:"compile_timeout"`
	RunTimeout     float64 `json:"run_timeout"`
	MemoryMB       float64 `json:"memory_limit_MB"`
	Stdin          string  `json:"stdin"`
	// Args are for pytest.
	Args []string `json:"args"`
	// A file that is null is left out.
	Files      map[string][]byte `json:"files"`
	FetchFiles []string          `json:"fetch_files"`
}

type fusionResponse struct {
	Status  string            `json:"status"`
	Message string            `json:"message"`
	Run     *fusionRun        `json:"run_result"`
	Files   map[string][]byte `json:"files"`
	Compile *fusionRun        `json:"compile_result"`
	// Pod is always null.
	Pod any `json:"executor_pod_name"`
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
		return plugin.Invalid.Errorf("%.100s cannot be a JSON %.20s", wrong.Field, wrong.Value)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return plugin.Invalid.Errorf("one of files is not standard base64: %w", err)
	}
	if err != nil || request.Code == nil || request.Language == "" {
		const example = `{"code": "print(1)", "language": "python"}`
		return plugin.Invalid.Errorf("the body must be a JSON object such as %s", example)
	}
	if max(len(request.Files), len(request.FetchFiles)) > maxFusionFiles {
		return plugin.TooLarge.Errorf("files and fetch_files may each name %d files", maxFusionFiles)
	}
	var stdout, stderr bytes.Buffer
	args := request.asGrade()
	from, asleep := s.fusionCaller(x, body, seconds(request.CompileTimeout)+clientSlack)
	args.Stdout, args.Stderr, args.Asleep = &stdout, &stderr, asleep
	result, err := x.caller.tenant.session.Grade(x.request.Context(), from, args)
	response := fusionResponse{Status: "SandboxError", Files: map[string][]byte{}}
	if refused, failed := errors.AsType[*plugin.Error](err); failed {
		if x.request.Context().Err() != nil && x.caller.valid.Err() == nil {
			slog.Warn("a client of /run_code gave up, and may score its program as failed",
				"tenant", x.caller.tenant.name, "request", x.caller.origin.ID, "waited", time.Since(x.caller.since))
		}
		if refused.Code == plugin.Busy || refused.Code == plugin.Cancelled || x.request.Context().Err() != nil {
			return err
		}
		response.Message = err.Error()
		return x.reply(http.StatusOK, response)
	}

	graded, only := result.Value, result.Value.Cases[0]
	if response.Status = "Failed"; only.Verdict == "passed" {
		response.Status = "Success"
	}
	if compiler := graded.Compiler; compiler != nil {
		response.Compile = fusionRunOf(*compiler, "", graded.Compile)
	}
	if only.Verdict != "compile_error" {
		response.Run = fusionRunOf(only, stdout.String(), stderr.String())
	}
	if only.Verdict == "output_limit" {
		response.Message = "the program was stopped, and its output cut, at the limit of 32 MiB"
	} else if only.Signal != nil && only.Verdict != "time_limit" {
		response.Message = only.Summary()
	}
	for name, file := range only.Files {
		response.Files[name] = file.Content
	}
	return x.reply(http.StatusOK, response)
}

func fusionRunOf(c plugin.GradedCase, stdout, stderr string) *fusionRun {
	run := &fusionRun{"Finished", float64(c.DurationMs) / 1000, c.ExitCode, stdout, stderr}
	if c.Verdict == "time_limit" {
		run.Status, run.ReturnCode = "TimeLimitExceeded", nil
	} else if c.Signal != nil {
		run.ReturnCode = new(-signals.Number(*c.Signal))
	}
	return run
}

// seconds returns one of a request's timeouts, which are 10 s by default.
func seconds(given float64) time.Duration {
	return time.Duration(min(cmp.Or(max(given, 0), 10), 1e9) * float64(time.Second))
}

// asGrade returns a call with one case.
func (r fusionRequest) asGrade() plugin.GradeArgs {
	args := plugin.GradeArgs{
		Files: map[string]plugin.GradeFile{}, Cases: []plugin.GradeCase{{Stdin: r.Stdin}}, Collect: r.FetchFiles,
		Timeout: seconds(r.RunTimeout), CompileTimeout: seconds(r.CompileTimeout),
	}
	for path, content := range r.Files {
		if content != nil {
			args.Files[path] = content
		}
	}
	if r.MemoryMB > 0 {
		args.Memory = fmt.Sprintf("%.0fMiB", max(r.MemoryMB, 32))
	}
	// Here an empty program is one that succeeds.
	code, name := cmp.Or(*r.Code, "\n"), "code_"+rand.Text()[:8]+".py" // It must be none of the request's files.
	switch r.Language {
	case "python":
		args.Files[name], args.Main = []byte(code), name
	case "pytest":
		args.Files[name], args.Argv = []byte(code), append([]string{"python3", "-m", "pytest", name}, r.Args...)
	case "nodejs":
		args.Language, args.Code = "javascript", &code
	case "go":
		args.CompileTimeout = 0 // Clients allow for a warm cache, and ours compiles the standard library too.
		fallthrough
	default:
		args.Language, args.Code = r.Language, &code
	}
	return args
}
