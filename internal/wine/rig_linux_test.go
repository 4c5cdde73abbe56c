package wine

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A windows is the Windows build, and an engine that it can use.
type windows struct {
	enter  string // runs a command where Wine is installed
	drive  string // the folder that is drive C
	binary string
	engine string
}

func newWindows(t *testing.T) windows {
	testenv.Extended(t)
	w := windows{enter: testenv.Need(t, "WINE"), drive: testenv.Need(t, "WINE_DRIVE")}
	w.binary = filepath.Join(w.drive, "glovebox.exe")
	for command, system := range map[string]string{"glovebox": "windows", "glovebox-guest": "linux"} {
		build := exec.Command("go", "build", "-o", w.drive+"/", "github.com/glovebox-sh/glovebox/cmd/"+command)
		build.Env = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	proxy := httptest.NewServer(w.desktop(strings.TrimPrefix(testenv.Need(t, "DOCKER"), "unix://")))
	t.Cleanup(proxy.Close)
	w.engine = "tcp://" + proxy.Listener.Addr().String()
	return w
}

var sourceOnDrive = regexp.MustCompile(`"Source":"[Cc]:[^"]*`)

// desktop passes requests on to the engine, with the sources of mounts as the engine knows them.
func (w windows) desktop(socket string) http.Handler {
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	rewrite := func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
		if !strings.HasSuffix(r.In.URL.Path, "/containers/create") {
			return
		}
		body, _ := io.ReadAll(r.In.Body)
		mapped := sourceOnDrive.ReplaceAllStringFunc(string(body), func(source string) string {
			path := w.drive + strings.ReplaceAll(source[len(`"Source":"C:`):], `\\`, "/")
			// Windows has no mode bits, so a container may execute any shared file. Wine allows that only for an .exe.
			_ = os.Chmod(filepath.Join(path, "glovebox-guest"), 0o755)
			return `"Source":"` + path
		})
		r.Out.Body, r.Out.ContentLength = io.NopCloser(strings.NewReader(mapped)), int64(len(mapped))
	}
	return &httputil.ReverseProxy{Rewrite: rewrite, Transport: &http.Transport{DialContext: dial}, FlushInterval: -1}
}

// A user has a workspace on drive C.
type user struct {
	*testing.T
	windows
	workspace string // as this machine knows it
	stdin     string
}

func (w windows) newUser(t *testing.T) *user {
	dir, err := os.MkdirTemp(w.drive, "My work 数据")
	u := &user{T: t, windows: w, workspace: dir}
	u.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// On Windows, a container may write to shared files whatever its user.
	u.must(os.Chmod(dir, 0o777))
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) write(name, text string) {
	path := filepath.Join(u.workspace, name)
	u.must(os.WriteFile(path, []byte(text), 0o666))
	u.must(os.Chmod(path, 0o666))
}

// holds checks the text of a file, which is empty if it is missing.
func (u *user) holds(name, want string) {
	u.Helper()
	if got, _ := os.ReadFile(filepath.Join(u.workspace, name)); string(got) != want {
		u.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.Context(), u.enter, append([]string{"wine", u.binary}, args...)...)
	cmd.Dir = u.workspace
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DOCKER_HOST=" + u.engine}
	return cmd
}

// expect runs glovebox, and checks its exit status and that its output matches a pattern.
func (u *user) expect(status int, pattern string, args ...string) {
	u.Helper()
	var out bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(u.stdin), &out, &out
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		u.must(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status || !regexp.MustCompile(pattern).Match(out.Bytes()) {
		u.Errorf("%q: want status %d and %s, got status %d and:\n%s", args, status, pattern, got, &out)
	}
}
