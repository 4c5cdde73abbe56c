package kubernetes

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

const testUser = 4321

// A fixture is the cluster of .ci/cluster, seen through the service account of deploy/.
type fixture struct {
	testing.TB
	*cluster
	admin *client
	image string
}

func newFixture(t testing.TB) fixture {
	opts := Options{
		Kubeconfig: testenv.Need(t, "KUBECONFIG"),
		Namespace:  "glovebox",
		Claim:      "workspaces",
		Mount:      testenv.Need(t, "KUBE_MOUNT"),
	}
	opts.StateDir = filepath.Join(opts.Mount, "guests")
	admin := must(newClient(Options{Kubeconfig: testenv.Need(t, "KUBE_ADMIN"), Namespace: opts.Namespace}))
	return fixture{t, New(opts).(*cluster), admin, testenv.Need(t, "IMAGE")}
}

// folder makes one on the claim.
func (f fixture) folder() string {
	dir := must(os.MkdirTemp(f.opts.Mount, "test"))
	f.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o777); err != nil {
		f.Fatal(err)
	}
	return dir
}

// bare is a Spec for Python without the guest, and so with IP sockets.
func (f fixture) bare(code string, mounts ...backend.Mount) backend.Spec {
	return backend.Spec{
		Image: f.image, Argv: []string{"python3", "-u", "-c", code}, Mounts: mounts, UID: testUser, GID: testUser,
	}
}

func (f fixture) start(spec backend.Spec) *process {
	f.Helper()
	p, err := f.Start(f.Context(), spec)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		if err := p.Close(); err != nil {
			f.Error(err)
		}
	})
	return p.(*process)
}

// ask sends a line and returns the line that comes back.
func (f fixture) ask(p backend.Process, line string) string {
	f.Helper()
	_, _ = io.WriteString(p, line+"\n")
	reply, err := bufio.NewReader(p).ReadString('\n')
	if err != nil {
		f.Fatal(p.Cause())
	}
	return strings.TrimSpace(reply)
}

// run returns all that a program prints without the guest, and leaves the sandbox open.
func (f fixture) run(b backend.Backend, spec backend.Spec, code string) (string, backend.Process) {
	f.Helper()
	spec.Argv = f.bare("input()\n" + code + "\nprint('\\0')\ninput()").Argv
	sandbox, err := b.Start(f.Context(), spec)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = sandbox.Close() })
	_, _ = io.WriteString(sandbox, "\n")
	out, err := bufio.NewReader(sandbox).ReadString(0)
	if err != nil {
		f.Fatal(out, sandbox.Cause())
	}
	return strings.Trim(out, " \n\x00"), sandbox
}

// session returns one in a new workspace, whose config the caller may change.
func (f fixture) session(change func(*plugin.Config)) *plugin.Session {
	f.Helper()
	config := plugin.Config{
		Policy: policy.Policy{Workspace: f.folder()}, Backend: f, Image: f.image, StateDir: f.folder(),
	}
	if err := os.Chown(config.Policy.Workspace, testUser, testUser); err != nil {
		f.Fatal(err)
	}
	change(&config)
	session := must(plugin.New(config))
	f.Cleanup(func() { _ = session.Close() })
	return session
}

// python returns the text of the python tool's result, or of its error.
func (f fixture) python(session *plugin.Session, code string, packages ...string) string {
	arguments := must(json.Marshal(map[string]any{"code": code, "packages": packages}))
	result, err := session.Call(f.Context(), plugin.Call{Tool: "python", Arguments: arguments})
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(result.Text)
}

// pod returns nil for one that is gone.
func (f fixture) pod(name string) *corev1.Pod { return must(f.admin.get(f.Context(), name)) }

func (f fixture) deleted(name string) bool {
	pod := f.pod(name)
	return pod == nil || pod.DeletionTimestamp != nil
}

// draft returns a Pod for the test to change and launch.
func (f fixture) draft(spec backend.Spec) (*client, *corev1.Pod) {
	api, common, err := f.connect()
	if err != nil {
		f.Fatal(err)
	}
	pod := must(newPod(ownedname.New(), common, spec, nil))
	f.Cleanup(func() { api.discard(f.Context(), pod.Name) })
	return api, pod
}
