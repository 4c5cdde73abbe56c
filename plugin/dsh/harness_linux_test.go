// These tests drive the real DeepSeek Harness, with the test in the model's place.
package dsh_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

type object = map[string]any

// A harness is one DSH, with a home and a workspace of its own.
type harness struct {
	t               *testing.T
	home, workspace string
	env             []string
	rows            []object // of the profile's patch

	cmd      *exec.Cmd
	exited   chan struct{}
	requests chan request
	answers  chan object
	last     request
	calls    int
}

// A request is what DSH sends the model.
type request struct {
	Messages []struct {
		Role    string
		Content any
		CallID  string `json:"tool_call_id"`
	}
	Tools []struct {
		Function struct{ Name, Description string }
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func abs(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

// bare returns a DSH with no plugin, and with no glovebox on its PATH.
func bare(t *testing.T) *harness {
	h := &harness{t: t, home: testenv.SharedDir(t), workspace: testenv.SharedDir(t)}
	h.env = append(testenv.Env(t), "PATH="+testenv.Need(t, "NODE_BIN")+":/usr/bin:/bin:/usr/sbin:/sbin", "HOME="+h.home,
		"XDG_CONFIG_HOME="+h.home, "DSH_HOME="+h.home, "DSH_TELEMETRY_DISABLED=1", "DEEPSEEK_API_KEY=none",
		"npm_config_offline=true", "npm_config_update_notifier=false")
	person := object{"id": "person", "name": abs(t, "testdata/person.js"), "config": object{"log": h.home + "/asked"}}
	h.rows = []object{{"insert": []object{person}}}
	return h
}

// installed returns a DSH that has the plugin from this folder, with that config.
func installed(t *testing.T, config object) *harness {
	h := bare(t)
	h.run("dsh", "plugin", "--profile", "headless", "add", "file:"+abs(t, "."))
	if config != nil {
		h.rows = append(h.rows, object{"id": "glovebox", "config": config})
	}
	return h
}

func on(t *testing.T, backend string, more ...string) object {
	return object{"command": testenv.Binary(t), "args": append(testenv.Backend(t, backend), more...)}
}

func (h *harness) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(testenv.Need(h.t, "NODE_BIN"), name), args...)
	cmd.Dir, cmd.Env = h.workspace, h.env
	return cmd
}

func (h *harness) run(name string, args ...string) string {
	h.t.Helper()
	out, err := h.command(name, args...).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func (h *harness) write(path, text string) {
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(h.t, os.WriteFile(path, []byte(text), 0o644))
}

// read returns a file of the workspace, or "(absent)".
func (h *harness) read(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(h.workspace, path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "(absent)"
	}
	return string(text)
}

func (h *harness) output() string { return h.read(h.home + "/output") }

// start boots DSH, and waits for its first request.
func (h *harness) start(env ...string) *harness {
	h.t.Helper()
	patch, _ := json.Marshal(h.rows) // JSON is YAML
	h.write(h.home+"/profiles/headless/cordis.patch.yml", string(patch))
	h.requests, h.answers, h.exited = make(chan request), make(chan object), make(chan struct{})
	model := httptest.NewServer(h)
	h.t.Cleanup(model.Close)

	output, err := os.Create(h.home + "/output")
	must(h.t, err)
	defer output.Close()
	h.cmd = h.command("dsh", "--profile", "headless", "do as the test says")
	h.cmd.Env = append(h.cmd.Env, "DEEPSEEK_BASE_URL="+model.URL, "DEEPSEEK_SEARCH_BASE_URL="+model.URL,
		"DSH_PERMISSION_MODE=workspace-write")
	h.cmd.Env = append(h.cmd.Env, env...)
	h.cmd.Stdout, h.cmd.Stderr = output, output
	must(h.t, h.cmd.Start())
	go func() {
		_ = h.cmd.Wait()
		close(h.exited)
	}()
	h.t.Cleanup(func() {
		_ = h.cmd.Process.Kill()
		<-h.exited
	})
	h.await()
	return h
}

func (h *harness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked request
	_ = json.NewDecoder(r.Body).Decode(&asked)
	delta, reason := object{"content": "a title"}, "stop"
	if len(asked.Tools) > 0 {
		select {
		case h.requests <- asked:
		case <-h.exited:
			return
		}
		select {
		case delta = <-h.answers:
		case <-h.exited:
			return
		}
	}
	if delta["tool_calls"] != nil {
		reason = "tool_calls"
	}
	chunk, _ := json.Marshal(object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}})
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", chunk)
}

func (h *harness) await() {
	h.t.Helper()
	select {
	case h.last = <-h.requests:
	case <-h.exited:
		h.t.Fatalf("DSH ended:\n%s", h.output())
	case <-time.After(2 * time.Minute):
		h.t.Fatalf("DSH is stuck:\n%s", h.output())
	}
}

// send has the model call a tool.
func (h *harness) send(tool string, arguments object) {
	h.calls++
	text, _ := json.Marshal(arguments)
	h.answers <- object{"tool_calls": []object{{"index": 0, "id": fmt.Sprint("call-", h.calls), "type": "function",
		"function": object{"name": tool, "arguments": string(text)}}}}
}

// result returns what the model is told of the call that it sent.
func (h *harness) result() string {
	h.t.Helper()
	h.await()
	for _, message := range h.last.Messages {
		if message.CallID == fmt.Sprint("call-", h.calls) {
			return fmt.Sprint(message.Content)
		}
	}
	h.t.Fatalf("the call has no result in %+v", h.last.Messages)
	return ""
}

func (h *harness) call(tool string, arguments object) string {
	h.t.Helper()
	h.send(tool, arguments)
	return h.result()
}

// expect calls a tool, and checks that the result has each of parts.
func (h *harness) expect(tool string, arguments object, parts ...string) string {
	h.t.Helper()
	text := h.call(tool, arguments)
	contains(h.t, text, parts...)
	return text
}

// finish ends the turn, and so DSH.
func (h *harness) finish() {
	h.t.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case h.answers <- object{"content": "done"}:
		case <-h.requests: // a job's notice
		case <-h.exited:
			return
		case <-deadline:
			h.t.Fatalf("DSH did not exit:\n%s", h.output())
		}
	}
}

func (h *harness) description(tool string) string {
	for _, each := range h.last.Tools {
		if each.Function.Name == tool {
			return each.Function.Description
		}
	}
	return "(absent)"
}

// child returns the pid of DSH's one glovebox.
func (h *harness) child() int {
	h.t.Helper()
	var found []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", h.cmd.Process.Pid))
	for _, list := range lists {
		for field := range strings.FieldsSeq(h.read(list)) {
			var pid int
			if _, err := fmt.Sscan(field, &pid); err == nil && h.serving(pid) {
				found = append(found, pid)
			}
		}
	}
	if len(found) != 1 {
		h.t.Fatalf("DSH's glovebox children are %v", found)
	}
	return found[0]
}

func (h *harness) serving(pid int) bool {
	return strings.Contains(h.read(fmt.Sprintf("/proc/%d/cmdline", pid)), "serve\x00--dsh")
}

func (h *harness) awaitHeld(name string, held bool) {
	h.t.Helper()
	testenv.Await(h.t, fmt.Sprintf("%s is held: %v", name, held), func() bool {
		return testenv.Held(h.workspace, name) == held
	})
}
