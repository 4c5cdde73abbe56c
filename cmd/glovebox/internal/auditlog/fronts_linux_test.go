package auditlog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A front makes one call through the real command, and returns all that it said.
type front func(t *testing.T, cmd *exec.Cmd, tool string, arguments map[string]any) string

func viaCLI(_ *testing.T, cmd *exec.Cmd, tool string, arguments map[string]any) string {
	if tool == "python" {
		cmd.Args = append(cmd.Args, "python", "-c", arguments["code"].(string))
	} else {
		cmd.Args = append(cmd.Args, "http", "-H", "X-Key: in-a-header", arguments["url"].(string))
	}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func viaBatch(_ *testing.T, cmd *exec.Cmd, tool string, arguments map[string]any) string {
	line, _ := json.Marshal(map[string]any{"id": 1, "tool": tool, "arguments": arguments})
	cmd.Args, cmd.Stdin = append(cmd.Args, "batch"), strings.NewReader(string(line))
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func viaMCP(t *testing.T, cmd *exec.Cmd, tool string, arguments map[string]any) string {
	cmd.Args = append(cmd.Args, "serve")
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	must(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	must(t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

// The team server's tests do the same for REST, files and MCP over HTTP.
func TestEveryFront(t *testing.T) {
	binary, backend := testenv.Binary(t), testenv.Backend(t, "native")
	for name, call := range map[string]front{"cli": viaCLI, "batch": viaBatch, "mcp": viaMCP} {
		t.Run(name, func(t *testing.T) {
			var hits atomic.Int32
			origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
			defer origin.Close()
			address, url := origin.Listener.Addr().String(), origin.URL+"/in-a-path?key=in-a-query"
			workspace, log := testenv.SharedDir(t), filepath.Join(t.TempDir(), "logs", "audit")
			const program = "import urllib.request as u; open('ran', 'w'); u.urlopen(%q); print('in-a-source')"
			both := func() (said string) {
				for tool, arguments := range map[string]map[string]any{
					"python":       {"code": fmt.Sprintf(program, url)},
					"http_request": {"url": url, "headers": map[string]string{"X-Key": "in-a-header"}},
				} {
					cmd := exec.Command(binary, append(backend, "--workspace", workspace, "--mode", "workspace-write",
						"--pool", "0", "--allow-net", address, "--env", "KEY=in-a-variable", "--audit-log", log)...)
					cmd.Env = testenv.Env(t)
					said += call(t, cmd, tool, arguments)
				}
				return said
			}

			said := both()
			entries, _ := os.ReadDir(workspace)
			if strings.Count(said, "the audit log cannot be written") != 2 || len(entries) > 0 || hits.Load() > 0 {
				t.Fatalf("with no log, the calls made %v and %d requests, and said %s", entries, hits.Load(), said)
			}
			must(t, os.Mkdir(filepath.Dir(log), 0o700))
			said = both()
			if entries, _ := os.ReadDir(workspace); len(entries) != 1 || hits.Load() != 2 {
				t.Fatalf("with a log, the calls made %v and %d requests, and said %s", entries, hits.Load(), said)
			}
			text := read(log)
			for part, count := range map[string]int{
				"\n": 4, `{"v":1,`: 4, `"event":"start"`: 2, `"event":"end"`: 2,
				`"tool":"python","sourceSha256"`: 2, `"tool":"http_request"`: 2,
				`"backend":"native","imageDigest"`: 2, `"target":"` + address + `","allowed":true`: 2,
				`"exitCode":0`: 1, `"httpStatus":200`: 1, "in-a-": 0,
			} {
				if strings.Count(text, part) != count {
					t.Errorf("%q should be %d times in\n%s", part, count, text)
				}
			}
		})
	}
}
