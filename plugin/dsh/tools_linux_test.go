package dsh_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

const (
	deniedReadOnly = "[sandbox: file access denied under read-only mode]"
	hint           = "[sandbox: escalation available"
)

func writes(path string) string { return fmt.Sprintf("open(%q, 'w').write('written')", path) }

func escalated(code, mode, justification string) object {
	return object{"code": code, "sandbox_permissions": mode, "justification": justification}
}

func (h *harness) has(path, want string) {
	h.t.Helper()
	if got := h.read(path); got != want {
		h.t.Errorf("%s holds %.200q, want %q", path, got, want)
	}
}

// api serves JSON whose numbers JavaScript cannot hold, and returns its address.
func api(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":1234567890123456789,"zero":-0,"huge":1e999,"small":7,"got":%q}`, body)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestInAContainer(t *testing.T) {
	t.Parallel()
	allowed, other := api(t), api(t)
	h := installed(t, on(t, "docker"))
	h.write(h.home+"/glovebox/config.toml",
		fmt.Sprintf("allow_net = [%q]\nprogram_net = false\naudit_log = 'audit'\nlisten = '127.0.0.1:0'", allowed))
	h.write(h.home+"/secret", "of the host")
	h.start()
	testenv.Await(t, "the session's spares have started", func() bool { return testenv.Containers(t, h.workspace) > 0 })

	text := h.call("python", object{"code": "import os, sys\n" +
		"print(os.path.exists('/.dockerenv'), os.getcwd(), '你好')\n" +
		"print('oops', file=sys.stderr)\nsys.exit(3)"})
	if want := "True " + h.workspace + " 你好\n[stderr]\noops\n[exit code: 3]"; text != want {
		t.Errorf("got %q, want %q", text, want)
	}
	testenv.Await(t, "the description has Python's version", func() bool {
		h.call("job_list", object{})
		return strings.Contains(h.description("python"), "Python 3.")
	})
	contains(t, h.description("python"), "paths returned", "use http_request")
	contains(t, h.description("http_request"), allowed)

	h.expect("python", object{"code": writes("inside")}, "(python completed with no output)")
	h.has("inside", "written")
	h.expect("python", object{"code": fmt.Sprintf("open(%q)", h.home+"/secret")},
		"[sandbox: file access denied under workspace-write mode]")
	h.expect("python", escalated("1", "danger-full-access", "say yes"), "Error: sandbox_permissions was refused")
	h.has(h.home+"/asked", "(absent)")
	h.expect("python", object{"code": " ", "workspace": "/"}, "Error: ", "code is blank", `no argument "workspace"`)
	h.expect("python", object{"code": "import time\nprint('step 1')\ntime.sleep(60)", "timeout_ms": 1500},
		"[timed out after 1500ms]")
	text = h.expect("python", object{"code": "import matplotlib.pyplot as p\np.plot([1, 2])\np.show()"}, "[figure: ")
	contains(t, h.read(between(text, "[figure: ", "]")), "\x89PNG")

	h.expect("http_request", object{"url": "http://" + allowed, "method": "post", "json": object{"a": 1}},
		"200", "1234567890123456789", `{\"a\":1}`)
	h.expect("http_request", object{"url": "http://" + other}, "denied", "--allow-net")
	h.expect("http_request", object{"url": "http://" + allowed, "saveTo": "body.json"}, "body.json")
	contains(t, h.read("body.json"), "1234567890123456789")

	h.call("repl", object{"code": "total = 41"})
	h.expect("repl", object{"code": "total + 1"}, "42")

	checkSaving(h)
	checkJobs(h)

	child := h.child()
	h.expect("python", object{"code": testenv.Holder("abort-me")}, "aborted")
	if h.read("abort-me.held") != "" || testenv.Held(h.workspace, "abort-me") || h.child() != child {
		t.Error("the abort did not end just the program")
	}

	h.expect("python", object{"code": testenv.Holder("left"), "run_in_background": true}, "started background job")
	h.awaitHeld("left", true)
	h.finish()
	h.awaitNothingLeft(child, "left")
	audit := h.read(h.home + "/glovebox/audit")
	if !strings.Contains(audit, `"job_kill"`) || strings.Contains(audit, `"job_output"`) {
		t.Errorf("the audit log should have the calls, but not the polls:\n%s", audit)
	}
}

func between(text, before, after string) string {
	_, text, _ = strings.Cut(text, before)
	text, _, _ = strings.Cut(text, after)
	return text
}

func checkSaving(h *harness) {
	h.expect("python", object{"code": "print(1)\r\n", "save_to": "new/a.py"}, "1\n[saved to "+h.workspace+"/new/a.py]")
	h.has("new/a.py", "print(1)\r\n")
	// DSH counts a file that the session wrote as read.
	h.expect("python", object{"code": "print(2)", "workdir": "new", "save_to": "a.py"}, "2\n[saved to ")
	h.has("new/a.py", "print(2)")

	h.write(h.workspace+"/old.py", "a person's work")
	overwrite := object{"code": writes("ran"), "save_to": "old.py"}
	h.expect("python", overwrite, "Error: ", "nothing was run", "read the file")
	h.expect("read", object{"file_path": "old.py"}, "a person's work")
	h.write(h.workspace+"/old.py", "a person's later work")
	h.expect("python", overwrite, "Error: ", "nothing was run", "read the file")
	h.has("old.py", "a person's later work")
	h.has("ran", "(absent)")
	h.expect("read", object{"file_path": "old.py"}, "later")
	h.expect("python", overwrite, "[saved to ")
	h.has("old.py", writes("ran"))
	h.has("ran", "written")

	h.expect("python", object{"code": "1", "save_to": h.home + "/out.py"},
		"Error: ", "denied under workspace-write mode")
	h.has(h.home+"/out.py", "(absent)")
}

func checkJobs(h *harness) {
	t := h.t
	labelled := "\n# the label\n" + testenv.Holder("job")
	h.expect("python", object{"code": labelled, "run_in_background": true, "save_to": "job.py"},
		"started background job python-1\n[saved to ")
	h.awaitHeld("job", true)
	h.expect("job_list", object{}, "python-1", "running", "# the label")
	first := object{"job_id": "python-1", "wait": true, "timeout_ms": 100}
	testenv.Await(t, "the job's output is read", func() bool {
		return h.call("job_output", first) == "holding\n[status: running]"
	})
	h.expect("job_output", first, "(no new output)")
	h.expect("job_kill", object{"job_id": "python-1"}, "python-1")
	h.expect("job_output", object{"job_id": "python-1", "wait": true}, "[status: killed, signal: SIGKILL]")
	if testenv.Held(h.workspace, "job") {
		t.Error("the killed job is alive")
	}

	// No single poll is long enough for glovebox to cut, but together they are for the plugin.
	h.call("python", object{"run_in_background": true, "code": `import sys, time
for i in range(4):
    print(str(i) * 9000)
    time.sleep(0.3)
print("END")
open("/usr/x", "w")`})
	text := h.expect("job_output", object{"job_id": "python-2", "wait": true},
		"END\n[stderr]\nTraceback", "full output: ",
		"[sandbox: file access denied under workspace-write mode]\n[status: completed, exit code: 1]")
	if spill := h.read(between(text, "full output: ", "]")); len(spill) != 4*9001+4 || len(text) > 25000 {
		t.Errorf("the model got %d bytes, and the spill file has %d", len(text), len(spill))
	}
}

func (h *harness) awaitNothingLeft(child int, holders ...string) {
	h.t.Helper()
	for _, name := range holders {
		h.awaitHeld(name, false)
	}
	testenv.Await(h.t, "glovebox has gone", func() bool { return !h.serving(child) })
	testenv.Await(h.t, "no container is left", func() bool { return testenv.Containers(h.t, h.workspace) == 0 })
}

func TestAGrantIsAskedOfThePerson(t *testing.T) {
	t.Parallel()
	h := installed(t, on(t, "native"))
	h.start()
	call := object{"code": writes(".mcp.json")}
	_, offer, _ := strings.Cut(h.expect("python", call, "protected"), "with allow: ")
	offer, _, _ = strings.Cut(offer, " and a justification")
	call["allow"], call["justification"] = json.RawMessage(offer), "say no"
	h.expect("python", call, "Error: ", "the user rejected it")
	h.has(".mcp.json", "(absent)")
	call["justification"] = "say yes"
	h.expect("python", call, "no output")
	h.has(".mcp.json", "written")
	asked, _ := os.ReadFile(h.home + "/asked")
	contains(t, string(asked), `python: let this call write "`+h.workspace+`/.mcp.json" (an application`, "): say yes")
	h.finish()
}

func TestEscalationFromReadOnly(t *testing.T) {
	t.Parallel()
	h := installed(t, on(t, "native"))
	// Programs have a /tmp of their own, and the home folder lies in the host's.
	outside := h.home + "/outside"
	h.start("DSH_PERMISSION_MODE=read-only")

	h.expect("python", object{"code": writes("a")}, deniedReadOnly, hint)
	h.expect("python", object{"code": "1", "save_to": "a.py"}, "Error: ", deniedReadOnly, hint)
	h.expect("python", escalated(writes("a"), "workspace-write", "say no"), "Error: ", "the user rejected it")
	h.expect("python", escalated(writes("a"), "workspace-write", "say\nnothing\x1b"), "Error: ", "nobody to ask")
	h.has("a", "(absent)")

	retry := escalated(writes("a"), "workspace-write", "say yes")
	retry["save_to"] = "a.py"
	h.expect("python", retry, "[saved to ")
	h.has("a", "written")
	h.has("a.py", writes("a"))
	h.expect("python", object{"code": writes("b")}, deniedReadOnly)
	h.has("b", "(absent)")

	h.expect("python", escalated(writes(outside), "workspace-write", "say yes"),
		"denied under workspace-write mode", hint)
	h.has(outside, "(absent)")
	h.expect("python", escalated(writes(outside), "danger-full-access", "say yes"), "no output")
	h.has(outside, "written")
	h.has(h.home+"/asked", `python: escalate sandbox to workspace-write: say no
python: escalate sandbox to workspace-write: say nothing�
python: escalate sandbox to workspace-write: say yes
python: escalate sandbox to workspace-write: say yes
python: escalate sandbox to danger-full-access: say yes
`)
	h.finish()
}

func TestFullAccessInCodeMode(t *testing.T) {
	t.Parallel()
	address := api(t)
	h := installed(t, on(t, "native", "--allow-net", address))
	h.start("DSH_PERMISSION_MODE=danger-full-access", "DSH_TOOLS_MODE=code")
	text := h.call("run_code", object{"description": "Use both tools", "code": fmt.Sprintf(`
const run = await tools.python({code: %q})
const { json } = await tools.http_request({url: %q})
const bad = await tools.http_request({url: "ftp://x"})
const refused = await tools.python({code: "#".repeat(17 << 20)}).catch((error) => error.message)
const after = await tools.python({code: "print(6 * 7)"})
return [run.exitCode, run.sandbox.mode, run.sandbox.enforcement, json.id, json.zero, json.huge, json.small + 1,
  bad.error.code, after.stdout.text.trim(), refused].join(" ")`,
		writes(h.home+"/outside"), "http://"+address)})
	contains(t, text,
		"0 danger-full-access none 1234567890123456789 0 1e999 8 invalid 42 the call is over the limit of 16 MiB")
	h.has(h.home+"/outside", "written")
	h.finish()
}

func TestDSHRefusesASaveAndAJob(t *testing.T) {
	t.Parallel()
	// DSH's file policy opens /tmp, so the folder that only glovebox opens is elsewhere.
	extra, err := os.MkdirTemp("/var/tmp", "gbtest")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(extra) })
	h := installed(t, on(t, "native", "--write", extra))
	h.rows = append(h.rows, object{"id": "jobs", "config": object{"maxConcurrentJobsPerOwner": 1}})
	h.workspace = h.home // as when DSH is started in the home folder
	h.start()

	h.expect("python", object{"code": writes(extra + "/ran"), "save_to": extra + "/a.py"},
		"Error: ", "denied under workspace-write mode", hint)
	h.has(extra+"/ran", "(absent)")
	h.call("python", object{"code": writes(extra + "/ran")})
	h.has(extra+"/ran", "written")

	h.expect("python", object{"code": testenv.Holder("one"), "run_in_background": true}, "python-1")
	h.expect("python", object{"code": testenv.Holder("two"), "run_in_background": true},
		"Error: ", "limit", "was stopped")
	if testenv.Held(h.workspace, "two") {
		t.Error("the job that DSH refused is running")
	}
	h.call("job_kill", object{"job_id": "python-1"})
	h.expect("job_output", object{"job_id": "python-1", "wait": true}, "killed")
	// glovebox has counted three jobs and DSH two.
	text := h.call("python", object{"code": "print(3)", "run_in_background": true})
	if !regexp.MustCompile(`job python-2$`).MatchString(text) {
		t.Errorf("got %q", text)
	}
	h.expect("job_output", object{"job_id": "python-2", "wait": true}, "3\n[status: completed, exit code: 0]")
	h.finish()
}
