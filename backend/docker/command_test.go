//go:build unix

package docker

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// command returns the real glovebox, pointed at the rig, in a new workspace.
func (r rig) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t),
		append([]string{name, "--backend", "docker", "--image", r.image}, args...)...)
	cmd.Dir, cmd.Env = testenv.SharedDir(t), append(testenv.Env(t), "DOCKER_HOST="+r.options.Host)
	return cmd
}

func prints(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

// refuses checks that a program is refused with a message that has every part, and changes no file.
func (r rig) refuses(t *testing.T, args []string, parts ...string) {
	t.Helper()
	cmd := r.command(t, "python", append(args, "--save-to", "saved.py", "-c", "open('ran', 'w')")...)
	out, _ := cmd.CombinedOutput()
	wantError(t, fmt.Errorf("%s", out), parts...)
	if made, _ := os.ReadDir(cmd.Dir); cmd.ProcessState.ExitCode() != 125 || len(made) > 0 {
		t.Errorf("exit status %d, and made %v", cmd.ProcessState.ExitCode(), made)
	}
}

func TestCommandRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t, "DOCKER", "")
	r.refuses(t, []string{"--image", testenv.Need(t, "BASE")}, "has no python3", "--image")

	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	absent := registry.Listener.Addr().String() + "/absent:1"
	r.refuses(t, []string{"--image", absent}, "cannot pull "+absent, "check the name")

	r.options.Host = "unix://" + filepath.Join(testenv.SharedDir(t), "none")
	r.refuses(t, nil, r.options.Host, "DOCKER_HOST", "no such socket", "start it")
}

func TestCommandFollowsTheDockerContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, "PODMAN", "")
	config := t.TempDir()
	meta := filepath.Join(config, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte("mine"))))
	must(t, os.MkdirAll(meta, 0o755))
	must(t, os.WriteFile(meta+"/meta.json",
		fmt.Appendf(nil, `{"Name": "mine", "Endpoints": {"docker": {"Host": %q}}}`, r.options.Host), 0o644))
	must(t, os.WriteFile(config+"/config.json", []byte(`{"currentContext": "mine"}`), 0o644))
	cmd := r.command(t, "python", "-c", "import os; print('Podman:', os.path.exists('/run/.containerenv'))")
	cmd.Env = append(cmd.Env, "DOCKER_HOST=", "DOCKER_CONFIG="+config)
	prints(t, cmd, "Podman: True")
}

// This test is not parallel, as another's sweep would hide what happens unaided.
func TestContainersGoWithTheirOwner(t *testing.T) {
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		t.Run(strings.ToLower(variable), func(t *testing.T) {
			r := newRig(t, variable, "")
			bystander := r.start(t, r.spec("exec cat"))
			owner := r.command(t, "batch", "--pool", "2", "--mode", "workspace-write")
			stdin, err := owner.StdinPipe()
			must(t, err)
			must(t, owner.Start())
			fmt.Fprintln(stdin, `{"id": 1, "tool": "python", `+
				`"arguments": {"code": "import time; open('running', 'w'); time.sleep(300)"}}`)
			testenv.Await(t, "a run and two spares have started", func() bool {
				_, err := os.Stat(filepath.Join(owner.Dir, "running"))
				return err == nil && r.running(t, fmt.Sprintf("-%d-", owner.Process.Pid)) == 3
			})
			must(t, owner.Process.Kill())
			_ = owner.Wait()
			r.expectNone(t, owner.Process.Pid)
			if r.running(t, bystander.name) != 1 {
				t.Error("another glovebox's sandbox ended")
			}
		})
	}
}
