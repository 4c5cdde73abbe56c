package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin"
)

const attempts = `
import errno, os, socket
def attempt(action):
    try:
        action()
        return "ok"
    except OSError as e:
        return errno.errorcode.get(e.errno, repr(e))
`

func TestNeighboursAreOutOfReach(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	neighbour := f.start(f.bare(
		"import socket; s = socket.create_server(('', 8000)); input(); print('listening'); input()"))
	f.ask(neighbour, "")
	probe := attempts + fmt.Sprintf(`
import ctypes, subprocess, sys
pod, api = (%q, 8000), (os.environ["KUBERNETES_SERVICE_HOST"], 443)
libc = ctypes.CDLL(None, use_errno=True)
def io_uring_setup():  # with no parameters: EFAULT once past the filter
    libc.syscall(425, 1, None)
    raise OSError(ctypes.get_errno(), "")
child = [sys.executable, "-c", f"import socket; socket.create_connection({pod}, 5)"]
print(
    attempt(lambda: socket.create_connection(pod, 5)),
    attempt(lambda: socket.create_connection(api, 5)),
    attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", pod)),
    attempt(lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)),
    attempt(io_uring_setup),
    subprocess.run(child, stderr=subprocess.DEVNULL).returncode,
    attempt(socket.socketpair),
    attempt(lambda: os.listdir("/var/run/secrets")),
)
`, f.pod(neighbour.name).Status.PodIP)

	// The control is the same Pod without the guest.
	if got := f.ask(f.start(f.bare("input()"+probe+"input()")), ""); got != "ok ok ok ok EFAULT 0 ok ENOENT" {
		t.Errorf("control: %s", got)
	}
	got := f.python(f.session(func(*plugin.Config) {}), probe)
	if got != "EPERM EPERM EPERM EPERM ENOSYS 1 ok ENOENT" {
		t.Errorf("sandbox: %s", got)
	}
}

func TestMountsAndTextArriveAsGiven(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	dir := filepath.Join(f.folder(), `$(HOME) $$ a,b:c\数据`)
	for _, name := range []string{"open", ".env", "keys/key", "state/secret", "state/..file", "state/my/folder/mine"} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(name), 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	open := func(path string, _ os.DirEntry, _ error) error { return os.Chmod(path, 0o777) }
	if err := filepath.WalkDir(dir, open); err != nil {
		t.Fatal(err)
	}
	spec := f.bare("",
		backend.Mount{Path: dir, Access: backend.ReadWrite},
		backend.Mount{Path: dir + "/.env", Access: backend.Hidden},
		backend.Mount{Path: dir + "/keys", Access: backend.Hidden},
		backend.Mount{Path: dir + "/state", Access: backend.Hidden},
		backend.Mount{Path: dir + "/state/..file"},
		backend.Mount{Path: dir + "/state/my/folder", Access: backend.ReadWrite},
	)
	spec.Env = append(spec.Env, "DIR="+dir)
	got, _ := f.run(f, spec, attempts+`
os.chdir(os.environ["DIR"])
for name in "open", ".env", "keys/key", "state/secret", "state/..file", "state/my/folder/mine":
    print(name, attempt(lambda: open(name).read()), attempt(lambda: open(name, "w")), attempt(lambda: os.remove(name)))
for name in "keys", "state":
    print(name, sorted(os.listdir(name)), attempt(lambda: os.rename(name, "moved")))
print(attempt(lambda: open("/dev/termination-log")), attempt(lambda: open("/root/.termination-log", "w")))
`)
	want := `open ok ok ok
.env EACCES EROFS EBUSY
keys/key ENOENT EROFS EROFS
state/secret ENOENT EROFS EROFS
state/..file ok EROFS EROFS
state/my/folder/mine ok ok ok
keys [] EBUSY
state ['..file', 'my'] EBUSY
ENOENT EACCES`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if entries := must(os.ReadDir(filepath.Dir(dir))); len(entries) != 1 {
		t.Errorf("stray folders: %v", entries)
	}
}

func TestServiceAccountHasLeastPrivilege(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, request := range []func(*client) *rest.Request{
		func(c *client) *rest.Request { return c.rest.Get().Namespace(c.namespace).Resource("secrets") },
		func(c *client) *rest.Request { return c.rest.Get().Namespace("default").Resource("pods") },
		func(c *client) *rest.Request { return c.rest.Get().Resource("nodes") },
	} {
		if err := do(t.Context(), request(f.admin), nil); err != nil {
			t.Errorf("control: %v", err)
		}
		if err := do(t.Context(), request(must(newClient(f.opts))), nil); !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v", request(f.admin).URL().Path, err)
		}
	}
}

// This is what gives meaning to the other tests' Pods being admitted.
func TestNamespaceIsRestricted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	api, pod := f.draft(f.bare(""))
	pod.Spec.SecurityContext.SeccompProfile = nil
	_, err := api.launch(t.Context(), pod)
	wantError(t, err, "refused the Pod", `PodSecurity "restricted`)
}
