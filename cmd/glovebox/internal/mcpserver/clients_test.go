//go:build unix

package mcpserver_test

// These tests make clients do what the real applications, in internal/agents, cannot be made to.

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// Codex, in an automatic mode.
func TestAnEmptyFormIsNoApproval(t *testing.T) {
	t.Parallel()
	w := dial(t, serve(t, "native", "--mode", "read-only", "--pool", "0"))
	answer := func(result string) string {
		w.call(1, "python", escalation("a", "needed"))
		var question struct{ ID json.RawMessage }
		line := w.read()
		contains(t, line, "elicitation/create", `"required":["approve"]`)
		must(t, json.Unmarshal([]byte(line), &question))
		w.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, question.ID, result))
		return w.read()
	}
	for _, content := range []string{"", `,"content":null`, `,"content":{}`, `,"content":{"approve":false}`} {
		contains(t, answer(`{"action":"accept"`+content+`}`), `"isError":true`, "not approved", "do not ask again")
	}
	if exists(w.cmd.Dir, "a") {
		t.Fatal("the program ran")
	}
	if reply := answer(`{"action":"accept","content":{"approve":true}}`); !exists(w.cmd.Dir, "a") {
		t.Errorf("the approved call did not run: %s", reply)
	}
}

// Claude Code and VS Code.
func TestStructuredContentAlone(t *testing.T) {
	t.Parallel()
	address := api(t)
	c := connect(t, serve(t, "native", "--allow-net", address), "2025-06-18", person(nil))
	shown := func(tool string, arguments object, parts ...string) object {
		t.Helper()
		value := c.ok(tool, arguments).value
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		must(t, encoder.Encode(value))
		if contains(t, text.String(), parts...); text.Len() > 48000 {
			t.Errorf("the result of %s is %d bytes", tool, text.Len())
		}
		return value
	}

	const flood = `import sys
for n in range(200): open(f"{n:0200}", "w").close()
print("first" + "\0\n\"界" * 250_000 + "last")
open("/usr/x", "w")`
	run := shown("python", object{"code": flood},
		"escalation available", "undo with run_id", "first", "last", "spillPath", "Traceback", "shortened")
	if listed := len(run["changes"].([]any)); float64(listed)+run["changesOmitted"].(float64) != 200 {
		t.Errorf("%d changes are listed, and %v omitted", listed, run["changesOmitted"])
	}
	shown("undo", nil, "undo with run_id")
	shown("repl", object{"code": `print("\n" * 30000)`}, `"alive":true`, "shortened")

	id := shown("exec", object{"command": "head -c 30000 /dev/zero; exit 3", "run_in_background": true})["jobId"]
	shown("job_output", object{"job_id": id, "wait": true}, `"truncated":true`, `"exitCode":3`, "shortened")

	moved := object{"url": "http://" + address + "/moved", "followRedirects": true, "maxBodyChars": 4 << 20}
	shown("http_request", moved,
		"redirected to http://"+address+"/large", "saveTo", `"truncated":true`, "content-type")
}

// Claude Code sends JSON in a string, Gemini CLI adds an argument, and a model in strict mode fills in every one.
func TestArgumentsAsClientsSendThem(t *testing.T) {
	t.Parallel()
	page := "http://" + api(t)
	c := connect(t, serve(t, "native", "--allow-net", strings.TrimPrefix(page, "http://")), "2025-06-18", nil)
	for given, want := range map[string]string{`{"n": "<1>"}`: `{"n":"<1>"}`, " [1]": "[1]", "1": `"1"`, "{": `"{"`} {
		a := c.ok("http_request", object{"url": page, "method": "POST", "json": given}, "\n\n"+want)
		decoded := want[0] != '"'
		if strings.Contains(a.text, "was decoded") != decoded || (a.value["markers"] != nil) != decoded {
			t.Errorf("%q gave %s", given, a.text)
		}
	}

	empty := object{"string": "", "number": 0, "boolean": false, "array": []any{}, "object": object{}, "": object{}}
	filled := func(tool string, needed object) object {
		all := object{"wait_for_previous": true}
		type schema struct {
			Properties map[string]struct{ Type string }
		}
		for name, property := range convert[schema](t, c.tools[tool].InputSchema).Properties {
			all[name] = empty[property.Type]
		}
		maps.Copy(all, needed)
		return all
	}
	c.ok("python", filled("python", object{"code": "open('a', 'w')"}), "+a")
	c.ok("repl", filled("repl", object{"code": "6 * 7"}), "42")
	c.ok("undo", filled("undo", nil), "-a")
	c.ok("exec", filled("exec", object{"command": "echo hello", "run_in_background": true}), "exec-1")
	c.ok("job_output", filled("job_output", object{"job_id": "exec-1", "wait": true}), "hello")
	c.ok("job_list", filled("job_list", nil), "exec-1")
	c.ok("job_kill", filled("job_kill", object{"job_id": "exec-1"}), "completed")
	c.ok("http_request", filled("http_request", object{"url": page + "/large"}), "HTTP 200", `["<",`)
}

// Codex and Gemini CLI, which drop variables.
func TestSaysWhichConfig(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mine.toml")
	must(t, os.WriteFile(file, []byte("[secrets.a]\nenv = 'A_TOKEN'\nhosts = ['a.example']"), 0o600))
	for variable, want := range map[string]string{"": "no config file was read", file: `the config file "` + file} {
		cmd := serve(t, "native", "--pool", "0")
		cmd.Env = append(cmd.Env, "GLOVEBOX_CONFIG="+variable)
		said, err := cmd.CombinedOutput()
		must(t, err)
		contains(t, string(said), want)
		if strings.Contains(string(said), "A_TOKEN is not set") != (variable != "") {
			t.Errorf("with the config %q, the server said: %s", variable, said)
		}
	}
}

// VS Code, which may start a server anywhere.
//
//nolint:staticcheck // Roots are deprecated in the newest protocol, but they are how editors name their folder.
func TestARootIsTheWorkspace(t *testing.T) {
	project := filepath.Join(testenv.SharedDir(t), "my project")
	must(t, os.Mkdir(project, 0o755))
	root := &mcp.Root{URI: (&url.URL{Scheme: "file", Path: project}).String()}
	where := object{"command": "pwd"}
	for _, version := range []string{"2025-06-18", newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			editor := mcp.NewClient(&mcp.Implementation{Name: "editor", Version: "1"}, nil)
			cmd := serve(t, "native", "--pool", "0")
			cmd.Dir = "/"
			editor.AddRoots(&mcp.Root{URI: "file://elsewhere" + project})
			c := connectAs(t, editor, cmd, version)
			c.refused("exec", where, "--workspace", "no local folder")
			editor.AddRoots(&mcp.Root{URI: "file:///"})
			c.refused("exec", where, "the client's root, /,", "whole disk")
			editor.RemoveRoots("file:///")
			editor.AddRoots(root)
			c.ok("exec", where, project)

			// A root counts only in place of a folder that would be refused.
			c = connectAs(t, editor, serve(t, "native", "--pool", "0"), version)
			c.ok("exec", where, c.dir)
		})
	}
}

func TestNoWorkspaceAndNoRoots(t *testing.T) {
	t.Parallel()
	cmd := serve(t, "native")
	var said strings.Builder
	cmd.Dir, cmd.Stderr = "/", &said
	in, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	_, _ = fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",`+
		`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	if cmd.Wait() == nil {
		t.Error("the server's exit status was 0")
	}
	contains(t, said.String(), "name the workspace with --workspace")
}
