//go:build unix

package mcpserver_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

type object = map[string]any

const newest = "2026-07-28"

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
			t.Errorf("%q is not in:\n%.2000s", part, text)
		}
	}
}

func convert[T any](t *testing.T, value any) (to T) {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(text, &to))
	return to
}

// serve returns the real command, in a workspace of its own.
func serve(t *testing.T, backend string, flags ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Binary(t), append(append([]string{"serve"}, testenv.Backend(t, backend)...),
		flags...)...)
	cmd.Dir, cmd.Env = testenv.SharedDir(t), testenv.Env(t)
	return cmd
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func awaitHeld(t *testing.T, dir, name string, held bool) {
	t.Helper()
	testenv.Await(t, name+" has started or ended", func() bool { return testenv.Held(dir, name) == held })
}

// A client is the Go SDK's.
type client struct {
	*mcp.ClientSession
	t     *testing.T
	dir   string
	tools map[string]*mcp.Tool
}

func connect(t *testing.T, cmd *exec.Cmd, version string, opts *mcp.ClientOptions) *client {
	t.Helper()
	return connectAs(t, mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, opts), cmd, version)
}

func connectAs(t *testing.T, sdk *mcp.Client, cmd *exec.Cmd, version string) *client {
	t.Helper()
	session, err := sdk.
		Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("asked for %s and got %s", version, got)
	}
	c := &client{session, t, cmd.Dir, map[string]*mcp.Tool{}}
	for tool, err := range session.Tools(t.Context(), nil) {
		must(t, err)
		c.tools[tool.Name] = tool
	}
	return c
}

// An answer is a result that its tool's schema allows.
type answer struct {
	*mcp.CallToolResult
	text  string
	value object
}

func (c *client) send(params *mcp.CallToolParams) answer {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), params)
	must(c.t, err)
	a := answer{CallToolResult: result}
	if result.NeedsInput() {
		return a
	}
	if a.text = result.Content[0].(*mcp.TextContent).Text; !result.IsError {
		a.value = convert[object](c.t, result.StructuredContent)
		schema, err := convert[*jsonschema.Schema](c.t, c.tools[params.Name].OutputSchema).Resolve(nil)
		must(c.t, err)
		must(c.t, schema.Validate(a.value))
		for name := range a.value {
			if schema.Schema().Properties[name] == nil {
				c.t.Errorf("the schema of %s lacks %s", params.Name, name)
			}
		}
	}
	return a
}

// ok calls a tool, and checks that it gave a result whose text has each of parts.
func (c *client) ok(tool string, arguments object, parts ...string) answer {
	c.t.Helper()
	a := c.send(&mcp.CallToolParams{Name: tool, Arguments: arguments})
	if a.IsError {
		c.t.Fatalf("%s was refused: %s", tool, a.text)
	}
	contains(c.t, a.text, parts...)
	return a
}

func (a answer) refused(t *testing.T, parts ...string) {
	t.Helper()
	if !a.IsError {
		t.Errorf("the call was not refused: %.500s", a.text)
	}
	contains(t, a.text, parts...)
}

func (c *client) refused(tool string, arguments object, parts ...string) {
	c.t.Helper()
	c.send(&mcp.CallToolParams{Name: tool, Arguments: arguments}).refused(c.t, parts...)
}
