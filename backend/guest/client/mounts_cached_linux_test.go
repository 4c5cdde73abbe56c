package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// shareBySSHFS mounts the rig's folder as Lima and Colima do, and returns where. The cache outlasts the test.
func (r *rig) shareBySSHFS() string {
	testenv.Root(r)
	mount := r.TempDir()
	const options = "passive,dcache_timeout=600,attr_timeout=600,entry_timeout=600"
	client := exec.Command(testenv.Tool(r, "sshfs"), "-f", "-o", options, ":"+r.dir, mount)
	server := exec.Command(testenv.Tool(r, "/usr/lib/openssh/sftp-server"))
	var err error
	server.Stdin, err = client.StdoutPipe()
	r.must(err)
	client.Stdin, err = server.StdoutPipe()
	r.must(err)
	r.must(server.Start())
	r.must(client.Start())
	r.Cleanup(func() {
		_ = syscall.Unmount(mount, syscall.MNT_DETACH)
		for _, cmd := range []*exec.Cmd{client, server} {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	})
	testenv.Await(r, "sshfs has mounted", func() bool {
		mounts, _ := os.ReadFile("/proc/self/mountinfo")
		return strings.Contains(string(mounts), mount)
	})
	return mount
}

// A binder runs a script that makes the sandbox's mounts, as an engine would, from sources of its own choice.
type binder struct {
	backend.Backend
	script string
}

func (b binder) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	self, _ := os.Executable()
	spec.Argv = []string{"unshare", "--mount", "sh", "-ec", b.script + `; exec "$@"`, "sh", self}
	process, err := b.Backend.Start(ctx, spec)
	return withMounts{process}, err
}

type withMounts struct{ backend.Process }

func (withMounts) Info() backend.Info {
	return backend.Info{Guarantees: backend.Guarantees{Mounts: true}}
}

func TestCachingSharedFolder(t *testing.T) {
	r := newRig(t)
	work, past := r.dir+"/work", time.Now().Add(-time.Hour)
	r.must(os.MkdirAll(work+"/inner", 0o755))
	r.must(os.Chtimes(work+"/inner", past, past))
	r.must(os.Chtimes(work, past, past))
	r.must(exec.Command("cp", "-a", work, r.dir+"/copy").Run())
	share := r.shareBySSHFS()
	open := func(outer, inner string) error {
		spec := backend.Spec{Mounts: []backend.Mount{
			{Path: work, Access: backend.ReadWrite}, {Path: work + "/inner", Access: backend.ReadWrite},
		}}
		spec.Workspace = work
		script := fmt.Sprintf("mount --bind %s %s; mount --bind %s %[2]s/inner", share+outer, work, share+inner)
		sandbox, err := client.Open(t.Context(), binder{r.backend, script},
			client.Spec(spec, protocol.Options{}, nil), false)
		if err == nil {
			_ = sandbox.Close()
		}
		return err
	}
	r.must(open("/work", "/work/inner"))

	r.write("work/inner/new", "")
	r.write("work/new", "")
	if cached, err := os.Stat(share + "/work"); err != nil || cached.ModTime().Unix() != past.Unix() {
		t.Fatalf("the share does not show the old time: %v", err)
	}
	r.must(open("/work", "/work/inner"))
	for _, sources := range [][2]string{{"/copy", "/copy/inner"}, {"/work", "/copy/inner"}} {
		if err := open(sources[0], sources[1]); !errors.Is(err, client.ErrMounts) {
			t.Errorf("with the mounts %v: %v", sources, err)
		}
	}
}
