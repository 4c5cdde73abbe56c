package wine

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestWindowsBuild(t *testing.T) {
	w := newWindows(t)
	for name, test := range map[string]func(*user){
		"doctor": doctor, "python": python, "exec": commands, "hide": hide, "undo": undo,
		"grade": grade, "network": network, "serve": serve,
	} {
		t.Run(name, func(t *testing.T) { test(w.newUser(t)) })
	}
}

func doctor(u *user) {
	u.expect(0, `(?s)selected +docker.*docker: works`, "doctor")
}

func python(u *user) {
	u.write("main.py", "import sys\r\nprint(__file__, sys.argv[1])\r\n")
	u.expect(0, `^/c/My work 数据\d+/main.py 你好\n$`, "python", `.\main.py`, "你好")
	const write = `open("new.txt", "w").write("new")`
	u.expect(1, `denied`, "python", "--mode", "read-only", "-c", write)
	u.holds("new.txt", "")
	u.expect(0, `^$`, "python", "-c", write)
	u.holds("new.txt", "new")
}

func commands(u *user) {
	u.stdin = "typed\n"
	u.expect(3, `^TYPED\n$`, "exec", "--", "sh", "-c", "tr a-z A-Z; exit 3")
	u.expect(124, `timed out`, "exec", "--timeout", "1s", "--", "sleep", "600")
}

func hide(u *user) {
	u.write("secret.txt", "hidden text")
	const read = `print(open("secret.txt").read())`
	u.expect(0, `hidden text`, "python", "-c", read)
	u.expect(1, `PermissionError`, "python", "--hide", "secret.txt", "-c", read)
}

func undo(u *user) {
	u.write("changed.txt", "old")
	u.write("removed.txt", "old")
	u.expect(0, `^$`, "exec", "--", "sh", "-c", "echo new | tee changed.txt >made.txt; rm removed.txt")
	u.holds("changed.txt", "new\n")
	u.expect(0, `(?s)changed.txt.*-old.*\+new.*made.txt.*removed.txt`, "changes", "--diff")
	u.expect(0, `made.txt`, "undo")
	u.holds("changed.txt", "old")
	u.holds("removed.txt", "old")
	u.holds("made.txt", "")
}

func grade(u *user) {
	u.stdin = `{"tool": "grade", "arguments": {"code": "import lib.two; print(int(input()) * lib.two.n)", ` +
		`"files": {"lib/two.py": "n = 2"}, ` +
		`"cases": [{"stdin": "2", "stdout": "4"}, {"stdin": "3", "stdout": "7"}]}}` + "\r\n"
	u.expect(0, `"verdict":"wrong_output","passed":1,"total":2`, "batch")
}

func network(u *user) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served")
	}))
	defer web.Close()
	get := `import urllib.request; print(urllib.request.urlopen("` + web.URL + `").read())`
	u.expect(0, `served`, "python", "--allow-net", web.Listener.Addr().String(), "-c", get)
	u.expect(1, `denied`, "python", "-c", get)
}

func serve(u *user) {
	client := mcp.NewClient(&mcp.Implementation{Name: "wine"}, nil)
	session, err := client.Connect(u.Context(), &mcp.CommandTransport{Command: u.command("serve")}, nil)
	u.must(err)
	defer session.Close()
	for _, step := range []struct{ tool, code, want string }{
		{"python", `open("a.txt", "w").write("a")`, "+a.txt"},
		{"repl", "kept = 6", ""},
		{"repl", "kept * 7", "42"},
	} {
		arguments := map[string]any{"code": step.code}
		result, err := session.CallTool(u.Context(), &mcp.CallToolParams{Name: step.tool, Arguments: arguments})
		u.must(err)
		if text := result.Content[0].(*mcp.TextContent).Text; result.IsError || !strings.Contains(text, step.want) {
			u.Errorf("%s %q: got %q, want %q", step.tool, step.code, text, step.want)
		}
	}
}
