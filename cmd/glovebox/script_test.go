//go:build linux

package main

import (
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mccutchen/go-httpbin/v2/httpbin"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// TestScripts runs the real command as testdata/*.txtar say. Each script starts
// in an empty home's project folder, and finds an httpbin at $SERVER.
func TestScripts(t *testing.T) {
	testenv.Backend(t, "native")
	binary := testenv.Binary(t)
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(httpbin.New())
	t.Cleanup(server.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, testenv.Env(t)...)
			home := testenv.SharedDir(t)
			path := []string{filepath.Dir(binary), filepath.Dir(string(python)), "/usr/bin", "/bin"}
			env.Vars = append(env.Vars, "HOME="+home, "TMPDIR=/tmp", "DOCKER_HOST=unix://"+home+"/no-engine",
				"PYTHON="+string(python), "PATH="+strings.Join(path, string(os.PathListSeparator)),
				"SERVER="+server.Listener.Addr().String())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N COMMAND... checks an exit status.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("the exit status is %d, want %s", got, args[0])
				}
			},
		},
	})
}
