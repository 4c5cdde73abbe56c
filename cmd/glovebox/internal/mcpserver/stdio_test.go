//go:build unix

package mcpserver_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A wire is a client that writes its own bytes.
type wire struct {
	t      *testing.T
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *os.File
	lines  *bufio.Reader
	stderr strings.Builder
}

func dial(t *testing.T, cmd *exec.Cmd) *wire {
	w := &wire{t: t, cmd: cmd}
	var err error
	w.in, err = cmd.StdinPipe()
	must(t, err)
	out, stdout, err := os.Pipe()
	must(t, err)
	defer stdout.Close()
	must(t, out.SetReadDeadline(time.Now().Add(2*time.Minute)))
	w.out, w.lines, cmd.Stdout, cmd.Stderr = out, bufio.NewReader(out), stdout, &w.stderr
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = out.Close()
	})
	// A blank line and CRLF are harmless.
	w.write("\r\n" + `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18",` +
		`"capabilities":{"elicitation":{}},"clientInfo":{"name":"test","version":"1"}}}` + "\r")
	w.read()
	w.write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return w
}

func (w *wire) write(line string) { _, _ = io.WriteString(w.in, line+"\n") }

func (w *wire) call(id int, tool string, arguments any) {
	text, _ := json.Marshal(arguments)
	w.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool,
		text))
}

// read returns the next line, which must be a JSON-RPC message.
func (w *wire) read() string {
	w.t.Helper()
	line, err := w.lines.ReadString('\n')
	var message struct{ JSONRPC string }
	if err != nil || json.Unmarshal([]byte(line), &message) != nil || message.JSONRPC != "2.0" {
		w.t.Fatalf("stdout has %.300q (%v)", line, err)
	}
	return line
}

// busy starts a job and a call that would run for minutes.
func (w *wire) busy() {
	w.call(1, "python", object{"code": testenv.Holder("job"), "run_in_background": true})
	w.read()
	w.call(2, "python", object{"code": testenv.Holder("call"), "timeout_ms": 600000})
	awaitHeld(w.t, w.cmd.Dir, "job", true)
	awaitHeld(w.t, w.cmd.Dir, "call", true)
}

// ends checks the exit, and that no program outlived it.
func (w *wire) ends(status int, reason string) {
	w.t.Helper()
	defer time.AfterFunc(time.Minute, func() { _ = w.cmd.Process.Kill() }).Stop()
	_ = w.cmd.Wait()
	aboutConfig, said, _ := strings.Cut(w.stderr.String(), "\n")
	contains(w.t, aboutConfig, "config file")
	if w.cmd.ProcessState.ExitCode() != status || !strings.Contains(said, reason) || reason == "" && said != "" ||
		len(said) > 1000 {
		w.t.Errorf("%v, want %d and %q: %.1000s", w.cmd.ProcessState, status, reason, said)
	}
	if testenv.Held(w.cmd.Dir, "job") || testenv.Held(w.cmd.Dir, "call") {
		w.t.Error("a program outlived the server")
	}
}

func TestEveryEndLeavesNothing(t *testing.T) {
	const unreadable = "messages cannot be read"
	sends := func(line string) func(*wire) { return func(w *wire) { w.write(line) } }
	for name, c := range map[string]struct {
		end    func(*wire)
		reason string
	}{
		"stdin closes": {end: func(w *wire) { _ = w.in.Close() }},
		"stdin closes while stdout is full": {end: func(w *wire) {
			for id := 10; id < 100; id++ {
				w.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/list"}`, id))
			}
			w.read()
			_ = w.in.Close()
		}},
		"stdout closes": {end: func(w *wire) {
			_ = w.out.Close()
			w.call(3, "job_list", nil)
		}},
		"SIGTERM while a person is asked": {end: func(w *wire) {
			w.call(3, "python", object{"code": "1", "sandbox_permissions": "danger-full-access",
				"justification": "why"})
			contains(w.t, w.read(), "elicitation/create")
			must(w.t, w.cmd.Process.Signal(syscall.SIGTERM))
		}},
		"not JSON":      {sends("hello"), unreadable},
		"not JSON-RPC":  {sends(`{"code":"` + strings.Repeat("x", 5000) + `"}`), unreadable},
		"two in a line": {sends(strings.Repeat(`{"jsonrpc":"2.0","id":3,"method":"ping"}`, 2)), unreadable},
		"null":          {sends("null"), unreadable},
		"too deep":      {sends(strings.Repeat("[", 100000)), unreadable},
		"too long":      {sends(`{"jsonrpc":"2.0","id":3,"method":"` + strings.Repeat("x", 16<<20) + `"}`), "16 MiB"},
		"cut short": {func(w *wire) {
			w.write(`{"jsonrpc":"2.0",`)
			_ = w.in.Close()
		}, unreadable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := dial(t, serve(t, "native"))
			w.busy()
			c.end(w)
			w.ends(min(len(c.reason), 1), c.reason)
		})
	}
}

func TestTheRequestBeforeTheEndIsAnswered(t *testing.T) {
	t.Parallel()
	// A busy machine may use up the second of grace, but not every time. With no grace, most tries get nothing.
	for answered, tries := 0, 0; answered < 3; tries++ {
		if tries == 30 {
			t.Fatal("no three tries in a row got an answer")
		}
		cmd := serve(t, "native")
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)
		out, err := cmd.Output()
		if must(t, err); strings.Contains(string(out), `"id":1`) {
			answered++
		} else {
			answered = 0
		}
	}
}

func TestABadMessageLeavesNoContainer(t *testing.T) {
	t.Parallel()
	w := dial(t, serve(t, "docker"))
	w.busy()
	if count := testenv.Containers(t, w.cmd.Dir); count < 2 {
		t.Errorf("%d containers hold the two programs", count)
	}
	w.write("}")
	w.ends(1, "messages cannot be read")
	if count := testenv.Containers(t, w.cmd.Dir, "exited", "removing", "dead"); count > 0 {
		t.Errorf("%d containers have not ended", count)
	}
	testenv.Await(t, "the engine has removed them", func() bool { return testenv.Containers(t, w.cmd.Dir) == 0 })
}

func TestOnTheWire(t *testing.T) {
	t.Parallel()
	address := api(t)
	w := dial(t, serve(t, "native", "--allow-net", address, "--mode", "danger-full-access"))
	for _, rest := range []string{`"no/such"`, `"tools/call"`, `"tools/call","params":null`, `"tools/call","params":[]`,
		`"tools/call","params":{"name":7}`,
		`"tools/call","params":{"name":"python","inputResponses":{"approval":null}}`, `"glovebox/warm"`} {
		w.write(`{"jsonrpc":"2.0","id":1,"method":` + rest + `}`)
		contains(t, strings.ToLower(w.read()), "error")
	}
	w.call(2, "python", []int{1})
	contains(t, w.read(), "must be a JSON object")
	w.call(3, "python", object{"code": strings.Repeat("#", 9<<20)})
	contains(t, w.read(), "limit of 8 MiB")

	w.call(4, "http_request",
		json.RawMessage(`{"url":"http://`+address+`","method":"POST","json":{"id":1234567890123456789}}`))
	contains(t, w.read(), `"json":{"id":1234567890123456789}`, `\"id\":1234567890123456789`)

	// An array of messages gets an array of answers, and a call's arguments are found wherever they stand.
	w.write(`[{"jsonrpc":"2.0","id":6,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},` +
		`{"params":{"_meta":{"arguments":1},"arguments" : {"code":"print(6*7)#\ud83d"},"name":"python"},` +
		`"jsonrpc":"2.0","id":7,"method":"tools/call"}]`)
	line, _ := w.lines.ReadString('\n')
	contains(t, line, `[{"jsonrpc"`, `"id":6`, `"id":7`, `"42\n"`)

	// Even a program on the host has neither of the protocol's streams.
	w.call(5, "python", object{"code": "import os, sys\nos.system('echo stray')\nprint(repr(sys.stdin.read()))"})
	contains(t, w.read(), `"id":5`, `stray\n''\n`)
	_ = w.in.Close()
	w.ends(0, "")
	if rest, _ := io.ReadAll(w.lines); len(rest) > 0 {
		t.Errorf("stdout also has %q", rest)
	}
}
