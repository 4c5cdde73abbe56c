// Package e2e tests the real command as its users run it.
package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// systemPython has the same Debian packages as the default image.
const systemPython = "/usr/bin/python3"

type args = map[string]any

// A user has a workspace, a home folder, and flags that select a backend.
type user struct {
	*testing.T
	binary, workspace, home string
	flags, env              []string
	// person, if set, answers the questions of glovebox serve.
	person func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)
}

var (
	building sync.Mutex
	binary   string
)

func newUser(t *testing.T, backend string) *user {
	t.Helper()
	t.Parallel()
	u := &user{T: t, flags: testenv.Backend(t, backend), workspace: testenv.SharedDir(t), home: testenv.SharedDir(t)}
	u.env = append(testenv.Env(t), "HOME="+u.home, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	if backend == "native" {
		u.flags = append(u.flags, "--python", testenv.Tool(t, systemPython))
	}
	if backend != "oci" {
		u.flags = append(u.flags, "--state-dir", u.state())
	}
	building.Lock()
	defer building.Unlock()
	if binary == "" {
		binary = testenv.Binary(t)
	}
	u.binary = binary
	return u
}

func onEachBackend(t *testing.T, test func(*user)) { on(t, test, "native", "docker", "oci") }

func on(t *testing.T, test func(*user), backends ...string) {
	t.Parallel()
	for _, name := range backends {
		t.Run(name, func(t *testing.T) { test(newUser(t, name)) })
	}
}

func (u *user) native() bool  { return slices.Contains(u.flags, "native") }
func (u *user) state() string { return filepath.Join(u.home, "state") }

// needs stops a native test if the host lacks what the image has.
func (u *user) needs(modules ...string) {
	u.Helper()
	code := "import importlib.util, sys; assert all(map(importlib.util.find_spec, sys.argv[1:]))"
	if u.native() && exec.Command(systemPython, append([]string{"-c", code}, modules...)...).Run() != nil {
		testenv.Absent(u, "%s lacks one of %v", systemPython, modules)
	}
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.workspace, name)
}

func (u *user) write(name, text string) string {
	u.Helper()
	u.must(os.MkdirAll(filepath.Dir(u.path(name)), 0o755))
	u.must(os.WriteFile(u.path(name), []byte(text), 0o755))
	return u.path(name)
}

func (u *user) read(name string) string {
	text, _ := os.ReadFile(u.path(name))
	return string(text)
}

// host runs a command outside any sandbox, in the workspace.
func (u *user) host(name string, argv ...string) string {
	u.Helper()
	cmd := exec.Command(testenv.Tool(u, name), argv...)
	cmd.Dir, cmd.Env = u.workspace, u.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		u.Fatalf("%s %v: %v\n%s", name, argv, err, out)
	}
	return string(out)
}

func (u *user) command(verb string, flags ...string) *exec.Cmd {
	cmd := exec.Command(u.binary, slices.Concat([]string{verb}, u.flags, flags)...)
	cmd.Dir, cmd.Env = u.workspace, u.env
	return cmd
}

// cli runs glovebox python. The result's text is stdout and stderr together.
func (u *user) cli(code string, flags ...string) result {
	cmd := u.command("python", append(slices.Clip(flags), "-c", code)...)
	out, _ := cmd.CombinedOutput()
	status := cmd.ProcessState.ExitCode()
	return result{t: u.T, text: string(out), refused: status == 125, ExitCode: &status}
}

// A client talks MCP to glovebox serve.
type client struct {
	*user
	session *mcp.ClientSession

	mu       sync.Mutex
	progress []string
}

func (u *user) serve(flags ...string) *client {
	u.Helper()
	c := &client{user: u}
	cmd := u.command("serve", append([]string{"--pool", "1"}, flags...)...)
	var stderr tail.Buffer
	cmd.Stderr = &stderr
	var err error
	c.session, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: u.person,
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.progress = append(c.progress, req.Params.Message)
		},
	}).Connect(u.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		u.Fatalf("%v\n%s", err, &stderr)
	}
	u.Cleanup(func() {
		if _ = c.session.Close(); strings.Contains(stderr.String(), "goroutine ") {
			u.Errorf("the server panicked or raced:\n%s", &stderr)
		}
	})
	return c
}

type result struct {
	t       *testing.T
	text    string
	refused bool
	images  [][]byte

	ExitCode *int
	Stderr   struct{ Text string }
	Figures  []struct{ Path string }
	Denials  []struct{ Target string }
}

func (c *client) call(tool string, arguments args) result {
	c.Helper()
	params := &mcp.CallToolParams{Name: tool, Arguments: arguments}
	params.SetProgressToken("progress")
	answer, err := c.session.CallTool(c.Context(), params)
	c.must(err)
	r := result{t: c.T, refused: answer.IsError}
	for _, content := range answer.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			r.text += content.Text
		case *mcp.ImageContent:
			r.images = append(r.images, content.Data)
		}
	}
	structured, _ := json.Marshal(answer.StructuredContent)
	c.must(json.Unmarshal(structured, &r))
	return r
}

func (c *client) python(code string, packages ...string) result {
	c.Helper()
	return c.call("python", args{"code": code, "packages": packages})
}

func (r result) expect(holds bool, what string, parts []string) result {
	r.t.Helper()
	if !holds || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.text, part) }) {
		r.t.Fatalf("want %s %q, got:\n%s", what, parts, r.text)
	}
	return r
}

func (r result) is(text string) result {
	r.t.Helper()
	return r.expect(r.text == text, "exactly", []string{text})
}

func (r result) succeeds(parts ...string) result {
	r.t.Helper()
	return r.expect(r.ExitCode != nil && *r.ExitCode == 0, "success with", parts)
}

func (r result) fails(parts ...string) result {
	r.t.Helper()
	return r.expect(!r.refused && r.ExitCode != nil && *r.ExitCode != 0, "a failed program with", parts)
}

func (r result) isRefused(parts ...string) result {
	r.t.Helper()
	return r.expect(r.refused, "a refusal with", parts)
}

func (r result) lacks(part string) result {
	r.t.Helper()
	return r.expect(!strings.Contains(r.text, part), "no "+part, nil)
}
