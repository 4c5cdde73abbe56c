package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type object = map[string]any

// An answer is a result or, if failure is set, an error.
type answer struct {
	JobID, RunID, Status, Signal, Limit, Verdict string
	Stdout                                       struct{ Text, SpillPath string }
	Sandbox                                      struct{ Enforcement string }
	Changes                                      []struct{ Path, Operation string }
	Cases                                        []struct{ Signal string }

	text, failure string
}

// standInNote is given to every run during which one of them read the stand-in.
var standInNote = regexp.MustCompile(`(\])\n\[sandbox: a stand-in for .*|\[sandbox: a stand-in for .*\n?`)

func (s server) call(ctx context.Context, tool string, arguments object) (a answer) {
	result, err := s.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return answer{failure: "the connection: " + err.Error()}
	}
	raw, _ := json.Marshal(result.StructuredContent)
	_ = json.Unmarshal(raw, &a) // an HTTP status is no string, and is not needed
	if a.text = standInNote.ReplaceAllString(result.Content[0].(*mcp.TextContent).Text, "$1"); result.IsError {
		a.failure = a.text
	}
	return a
}

func (s server) python(ctx context.Context, format string, args ...any) answer {
	return s.call(ctx, "python", object{"code": fmt.Sprintf(format, args...)})
}

func savedSource(n int) string {
	return fmt.Sprintf("print(%d)\n#%s\n", n, strings.Repeat("x", 200000))
}

// A kind makes call number n, and says whether the answer is the right one.
type kind func(ctx context.Context, s server, n int, url string) (a answer, right bool)

// The soak runs these only where enforcement is full, with 128 MiB and 32 processes.
var kinds = slices.Concat(quickKinds, costlyKinds)

var quickKinds = []kind{
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.python(ctx, "print('界', %d); raise SystemExit(%d)", n, n%100+1)
		return a, a.text == fmt.Sprintf("界 %d\n[exit code: %d]", n, n%100+1)
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.python(ctx, "open('/etc/x', 'w')")
		return a, strings.Contains(a.text, "[sandbox: file access denied")
	},
	func(ctx context.Context, s server, n int, url string) (answer, bool) {
		a := s.call(ctx, "http_request", object{"url": fmt.Sprintf("%s/%d", url, n), "timeoutMs": 60000})
		return a, strings.HasSuffix(strings.TrimSpace(a.text), fmt.Sprintf("/%d", n))
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.call(ctx, "python", object{"code": fmt.Sprintf("print(%d)", n), "run_in_background": true})
		if a.failure == "" {
			a = s.call(ctx, "job_output", object{"job_id": a.JobID, "wait": true, "timeout_ms": 60000})
		}
		if a.Status == "failed" {
			a.failure = a.text
		}
		return a, a.text == fmt.Sprintf("%d\n[status: completed]", n)
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.python(ctx, "import os, time\n"+
			"os.write(os.open('/proc/1/fd/1', os.O_WRONLY), b'?' * 99); time.sleep(300)")
		if strings.Contains(a.failure, "channel was corrupted") {
			return answer{}, true
		}
		return a, strings.Contains(a.text, "Error: [Errno") // the channel is out of reach
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.call(ctx, "exec", object{"command": "cat; exit 3", "stdin": fmt.Sprintln(n)})
		return a, a.text == fmt.Sprintf("%d\n[exit code: 3]", n)
	},
	func(ctx context.Context, s server, n int, url string) (answer, bool) {
		a := s.python(ctx, "import socket\nhost, port = %q.split(':')\n"+
			"server = socket.create_connection((host, int(port)))\nserver.sendall(b'GET /%d HTTP/1.0\\r\\n\\r\\n')\n"+
			"print(server.makefile().read().split()[-1])", strings.TrimPrefix(url, "http://"), n)
		return a, a.text == fmt.Sprintf("/%d\n", n)
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.call(ctx, "repl", object{"code": fmt.Sprintf("n = %d\nn + 1", n)})
		return a, a.Stdout.Text == fmt.Sprintln(n+1)
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		cases := []object{{"stdin": fmt.Sprintln(n), "stdout": fmt.Sprintln(n + 1)}}
		a := s.call(ctx, "grade", object{"code": "print(int(input()) + 1)", "cases": cases})
		if len(a.Cases) == 1 && a.Cases[0].Signal == "SIGKILL" {
			a.failure = "SIGKILL"
		}
		return a, a.Verdict == "passed"
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		name := fmt.Sprintf("undone-%d", n)
		a := s.python(ctx, "open(%q, 'w').close()", name)
		if strings.Contains(a.text, "cannot be undone") {
			a.failure = a.text
		}
		if a.failure != "" || a.Signal != "" || len(a.Changes) != 1 || a.Changes[0].Operation != "create" {
			return a, false
		}
		made := a.Changes[0].Path
		a = s.call(ctx, "undo", object{"run_id": a.RunID})
		_, err := os.Lstat(made)
		return a, a.failure == "" && filepath.Base(made) == name && errors.Is(err, fs.ErrNotExist)
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.python(ctx, "open('.mcp.json', 'w').write('%d')", n)
		return a, strings.Contains(a.text, "[sandbox: file access denied") && len(a.Changes) == 0
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.call(ctx, "exec", object{"argv": []string{"cat", ".env"}})
		return a, a.Stdout.Text == "TOKEN=glovebox-hidden\n"
	},
}

// Each of these takes several times as long as a quick one.
var costlyKinds = []kind{
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		test := fmt.Sprintf("assert double(%d) == %d", n, 2*n)
		a := s.call(ctx, "grade", object{"code": "def double(n): return 2 * n", "test": test})
		if strings.Contains(a.text, "SIGKILL") {
			a.failure = a.text
		}
		return a, a.Verdict == "passed"
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.call(ctx, "python", object{"code": savedSource(n), "save_to": fmt.Sprintf("saved/%d.py", n%5)})
		// On a full disk, a note that the run cannot be undone comes between the two.
		printed := strings.HasPrefix(a.text, fmt.Sprintf("%d\n[", n))
		return a, printed && strings.Contains(a.text, "\n[saved to ") && a.Signal == ""
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.call(ctx, "python", object{"code": "import os, time; os.fork(); time.sleep(300)", "timeout_ms": 50})
		return a, strings.Contains(a.text, "[timed out after 50ms]")
	},
	func(ctx context.Context, s server, n int, url string) (answer, bool) {
		a := s.python(ctx, "from urllib.request import urlopen\n"+
			"print(urlopen('%s/%d').read()); urlopen('http://blocked.test')", url, n)
		return a, strings.HasPrefix(a.text, fmt.Sprintf("b'/%d'\n", n)) &&
			strings.Contains(a.text, "blocked.test:80 denied")
	},
	func(ctx context.Context, s server, n int, _ string) (answer, bool) {
		a := s.python(ctx, "print('x' * 4000000, %d, end='')", n)
		spilled, _ := os.ReadFile(a.Stdout.SpillPath)
		if strings.HasSuffix(a.text, "full output: (unavailable)]") {
			a.failure = "the spill file is unavailable"
		}
		return a, string(spilled) == fmt.Sprint(strings.Repeat("x", 4000000), " ", n)
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.python(ctx, "import os\nwhile True: os.fork()")
		return a, a.Limit == "pids" || a.Limit == "memory"
	},
	func(ctx context.Context, s server, _ int, _ string) (answer, bool) {
		a := s.python(ctx, "file = open('/tmp/fill', 'wb')\nwhile True: file.write(bytes(1 << 20))")
		return a, a.Limit == "memory" || strings.Contains(a.text, "No space left")
	},
}
