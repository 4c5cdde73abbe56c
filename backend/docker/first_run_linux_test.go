package docker

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestPodmansOwnMounts(t *testing.T) {
	t.Parallel()
	r, dir := newRig(t, "PODMAN", ""), testenv.SharedDir(t)
	prints(t, r.command(t, "python", "-c", "import os; print(os.path.ismount('/run/secrets'))"), "True")
	added := `{"destination":"/mnt/added","type":"bind","source":"` + dir + `","options":["bind"]},`
	r.altered(t, inCreate(`"mounts":\[`, "$0"+added), nil).refuses(t, nil, "a mount at /mnt/added", "mounts.conf")
}

// auto returns the real glovebox with no backend or image named.
func (r rig) auto(t *testing.T, workspace, state string, args ...string) *exec.Cmd {
	cmd := r.command(t, "")
	cmd.Args, cmd.Dir = append(append(cmd.Args[:1], args...), "--state-dir", state), workspace
	return cmd
}

func TestAutoStaysOnNativeUnlessTheEngineWorks(t *testing.T) {
	t.Parallel()
	// This engine shows a folder that nobody may list in the workspace's place, as SELinux would deny the real one.
	shut := testenv.SharedDir(t)
	must(t, os.Chmod(shut, 0o111))
	work := testenv.SharedDir(t)
	for _, c := range []struct {
		engine         rig
		backend, cause string
	}{
		{newRig(t, "DOCKER", ""), "docker", "docker: works"},
		{altered(t, inCreate(`"Source":"`+work, `"Source":"`+shut), nil), "native", "SELinux"},
		{altered(t, inCreate(`"Target":"`+work+`"`, `$0,"ReadOnly":true`), nil), "native", "cannot be written"},
	} {
		state := testenv.SharedDir(t)
		prints(t, c.engine.auto(t, work, state, "python", "--json", "-c", "pass"), `"backend":"`+c.backend+`"`)
		out, err := c.engine.auto(t, work, state, "doctor").CombinedOutput()
		if want := `(?s)selected +` + c.backend + `.*` + c.cause; !regexp.MustCompile(want).Match(out) {
			t.Errorf("doctor does not say %s: %v\n%s", want, err, out)
		}
	}
}

// A program can do this to its own workspace, so the next one must still run, and can mend it.
func TestWorkspaceThatCannotBeListed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "DOCKER", "")
	mend := r.command(t, "python", "-c", "import os; os.chmod('.', 0o755)")
	must(t, os.Chmod(mend.Dir, 0o111))
	doctor := r.command(t, "doctor")
	doctor.Dir = mend.Dir
	if out, err := doctor.Output(); err == nil || !strings.Contains(string(out), "chmod u+rx") {
		t.Errorf("doctor says %v:\n%s", err, out)
	}
	prints(t, mend, "chmod u+rx")
}
