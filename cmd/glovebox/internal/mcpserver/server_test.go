//go:build unix

package mcpserver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// api echoes a request's body as JSON. It also has a large page, and one that has moved there.
func api(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		_, _ = body.ReadFrom(r.Body)
		switch r.URL.Path {
		case "/large":
			body.WriteString("[" + strings.Repeat(`"<",`, 1<<18) + "1]")
			w.Header().Set("X-Long", strings.Repeat("x", 50000))
		case "/moved":
			http.Redirect(w, r, "/large", http.StatusFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = body.WriteTo(w)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTools(t *testing.T) {
	for _, version := range []string{"2024-11-05", "2025-06-18", newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			address := api(t)
			progress := make(chan *mcp.ProgressNotificationParams, 1000)
			c := connect(t, serve(t, "native", "--allow-net", address), version, &mcp.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
					progress <- req.Params
				},
			})
			checkPython(c)
			checkJobs(c)
			checkLongCall(c, progress)

			c.ok("http_request", object{"url": "http://" + address, "method": "POST", "json": []int{1}}, "200")
			if bad := c.ok("http_request", object{"url": 1}, "invalid"); bad.value["ok"] != false {
				t.Errorf("got %v", bad.value)
			}
			if _, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "bash"}); err == nil {
				t.Error("an unknown tool gave no error")
			}
			c.refused("python", nil, "code is blank or missing")
		})
	}
}

func checkPython(c *client) {
	t := c.t
	contains(t, c.tools["python"].Description, "Python 3.", "workspace-write", c.dir, "127.0.0.1")
	for name, readOnly := range map[string]bool{"python": false, "http_request": false, "job_list": true,
		"job_output": true, "job_kill": false} {
		a := c.tools[name].Annotations
		if a.ReadOnlyHint != readOnly || *a.DestructiveHint == readOnly ||
			*a.OpenWorldHint == strings.HasPrefix(name, "job") {
			t.Errorf("%s is annotated %+v", name, a)
		}
	}
	a := c.ok("python", object{"code": "import os, sys\nos.write(1, b'a\\xff\\n')\nsys.exit('你好')", "save_to": "a.py"})
	want := fmt.Sprintf("a\ufffd\n[stderr]\n你好\n[saved to %s/a.py]\n[changed: +a.py; undo with run_id %s]\n"+
		"[exit code: 1]", c.dir, a.value["runId"])
	if a.text != want || a.value["exitCode"] != 1.0 {
		t.Errorf("got %q and %v, want %q", a.text, a.value, want)
	}
	c.ok("python", object{"code": "while True: pass", "timeout_ms": 100}, "[timed out after 100ms]")
	c.ok("python", object{"code": "open('/usr/x', 'w')"}, "file access denied")
	spill := c.ok("python", object{"code": "print('x' * 100000)"},
		"[output truncated").value["stdout"].(object)["spillPath"]
	c.ok("python", object{"code": fmt.Sprintf("print(len(open(%q).read()))", spill)}, "100001")
	c.refused("python", object{"code": "1", "timeout_ms": "soon", "cwd": "/"}, "timeout_ms must be a number",
		`no argument "cwd"`)

	// Each of these ends only once the other has started.
	var both sync.WaitGroup
	for _, names := range []string{"'ping', 'pong'", "'pong', 'ping'"} {
		both.Go(func() {
			code := "import os, time\nmine, other = " + names + "\nopen(mine, 'w').close()\n" +
				"while not os.path.exists(other): time.sleep(0.01)\nprint('met')"
			result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "python", Arguments: object{"code": code}})
			if err != nil || !strings.HasPrefix(result.Content[0].(*mcp.TextContent).Text, "met\n[changed: +p") {
				t.Errorf("concurrent calls: %+v, %v", result, err)
			}
		})
	}
	both.Wait()
}

func checkJobs(c *client) {
	id := c.ok("python", object{"code": testenv.Holder("job"), "run_in_background": true},
		"started background job").value["jobId"]
	awaitHeld(c.t, c.dir, "job", true)
	c.ok("job_list", nil, "python-1 [running] import fcntl")
	testenv.Await(c.t, "the job's output is read", func() bool {
		return c.ok("job_output", object{"job_id": id}).text == "holding\n[status: running]"
	})
	c.ok("job_output", object{"job_id": id, "wait": true, "timeout_ms": 10}, "(no new output)")
	c.ok("job_kill", object{"job_id": id}, "[killed]")
	if testenv.Held(c.dir, "job") {
		c.t.Error("the killed job is alive")
	}
	c.ok("job_output", object{"job_id": id}, "[status: killed]", "SIGKILL")
	c.refused("job_output", object{"job_id": "python-9"}, "there is no job")
}

// checkLongCall cancels a call once it has reported progress.
func checkLongCall(c *client, progress chan *mcp.ProgressNotificationParams) {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	params := &mcp.CallToolParams{Name: "python", Arguments: object{"code": testenv.Holder("call")}}
	params.SetProgressToken("mine")
	go c.CallTool(ctx, params) //nolint:errcheck // It is cancelled.
	awaitHeld(c.t, c.dir, "call", true)
	testenv.Await(c.t, "progress is reported", func() bool { return len(progress) >= 2 })
	first, second := <-progress, <-progress
	if first.ProgressToken != "mine" || second.Progress <= first.Progress || first.Message == "" {
		c.t.Errorf("got %+v, then %+v", first, second)
	}
	cancel()
	awaitHeld(c.t, c.dir, "call", false)
}

func TestFiguresInAContainer(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "docker", "--max-mode", "read-only", "--mode", "read-only"), newest, nil)
	if a := c.tools["python"].Annotations; !a.ReadOnlyHint || *a.OpenWorldHint {
		t.Errorf("a sealed python is annotated %+v", a)
	}
	// The second figure is noise, of about 4 MB.
	a := c.ok("python", object{"code": `import matplotlib.pyplot as plt, numpy
from PIL import Image
Image.new("CMYK", (3000, 30)).show()
plt.figure(figsize=(11, 11), dpi=100).figimage(numpy.random.rand(1100, 1100, 3))
plt.show()`}, "[figure: ", "scaled down to fit: 1")
	figures := a.value["figures"].([]any)
	if len(figures) != 2 || len(a.Content) != 3 {
		t.Fatalf("got %d figures and %d images", len(figures), len(a.Content)-1)
	}
	file, err := os.ReadFile(figures[0].(object)["path"].(string))
	must(t, err)
	if image := a.Content[1].(*mcp.ImageContent); image.MIMEType != "image/png" || !bytes.Equal(image.Data, file) {
		t.Errorf("the image is %d bytes of %s, and the file %d", len(image.Data), image.MIMEType, len(file))
	}
	scaled, err := png.Decode(bytes.NewReader(a.Content[2].(*mcp.ImageContent).Data))
	must(t, err)
	message, err := json.Marshal(a.CallToolResult)
	if err != nil || len(message) > 1e6 || scaled.Bounds().Dx() < 300 {
		t.Errorf("the message is %d bytes, and the scaled image is %v: %v", len(message), scaled.Bounds(), err)
	}
}

func TestOnlyTheDSHServerHonoursAScope(t *testing.T) {
	t.Parallel()
	other := testenv.SharedDir(t)
	call := func(c *client, tool string, arguments, scope object) answer {
		return c.send(&mcp.CallToolParams{Name: tool, Arguments: arguments, Meta: mcp.Meta{"sh.glovebox/dsh": scope}})
	}
	code := object{"code": "import os\nprint(os.getcwd())\nopen('a', 'w')"}
	scope := object{"owner": "one", "workspace": other, "mode": "workspace-write", "can": object{"jobs": true}}

	pluginScope := connect(t, serve(t, "native", "--mode", "read-only"), "2025-11-25", nil)
	contains(t, call(pluginScope, "python", code, scope).text, pluginScope.dir+"\n", "denied under read-only")

	cmd := serve(t, "native", "--mode", "read-only", "--dsh")
	cmd.Dir = "/"
	scoped := connect(t, cmd, "2025-11-25", nil)
	a := call(scoped, "python", code, scope)
	if !strings.HasPrefix(a.text, other+"\n[changed: +a;") || !exists(other, "a") {
		t.Errorf("got %q", a.text)
	}
	for _, bad := range []object{nil, {"workspace": "."}} {
		call(scoped, "python", code, bad).refused(t, "names no workspace")
	}
	call(scoped, "python", code, object{"workspace": other, "mode": "all"}).refused(t, "all")
	call(scoped, "python", code, object{"workspace": 1}).refused(t, "same version")

	contains(t, call(scoped, "python", object{"code": "1", "run_in_background": true}, scope).text, "python-1")
	contains(t, call(scoped, "job_output", object{"job_id": "python-1"}, scope).text, "[status: ")
	scope["owner"] = "two"
	call(scoped, "job_output", object{"job_id": "python-1"}, scope).refused(t, "there is no job")
}

func TestTypeScriptClients(t *testing.T) {
	for _, with := range [][]string{{"sdk", "2025-11-25"}, {"client", "2025-11-25"}, {"client", newest}} {
		t.Run(strings.Join(with, "_"), func(t *testing.T) {
			t.Parallel()
			script, err := os.ReadFile("testdata/client.mjs")
			must(t, err)
			dir, address := t.TempDir(), api(t)
			must(t, os.WriteFile(dir+"/client.mjs", script, 0o644))
			must(t, os.Symlink(testenv.Need(t, "NODE_MODULES"), dir+"/node_modules"))

			server := serve(t, "docker", "--mode", "read-only", "--allow-net", address, "--pool", "1")
			cmd := exec.CommandContext(t.Context(), filepath.Join(testenv.Need(t, "NODE_BIN"), "node"),
				append([]string{dir + "/client.mjs", with[0], with[1], address, testenv.Holder("call")},
					server.Args...)...)
			cmd.Dir, cmd.Env = server.Dir, server.Env
			if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "all checked\n") {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

// A model pays for the list in every turn.
func TestTheDefaultListIsShort(t *testing.T) {
	t.Parallel()
	size := 0
	for _, tool := range connect(t, serve(t, "native", "--pool", "0"), newest, nil).tools {
		tool.OutputSchema = nil
		text, err := json.Marshal(tool)
		must(t, err)
		size += len(text) + 1
	}
	if size < 1000 || size >= 12000 {
		t.Errorf("the list is %d bytes", size)
	}
}
