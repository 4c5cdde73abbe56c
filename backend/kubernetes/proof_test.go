package kubernetes

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// enforce does a network plugin's job for the fixture's Pods: a moment after one has started, its node drops its
// packets. It knows them by their RuntimeClass and their open sockets.
func (f fixture) enforce() {
	f.opts.NetworkPolicy, f.opts.RuntimeClass = true, "installed"
	filter := func(action, address string) {
		out, err := exec.Command("../../.ci/cluster", action, filepath.Dir(f.opts.Mount), address).CombinedOutput()
		if err != nil {
			f.Errorf("%s %s: %v: %s", action, address, err, out)
		}
	}
	sealed := func(v corev1.EnvVar) bool { return v.Name == protocol.SealEnv }
	ctx, stop := context.WithCancel(context.Background())
	// With no version, a watch of a quiet namespace may wait in vain for the API server's cache to catch up.
	watch := f.admin.pods("GET").Param("watch", "true").Param("resourceVersion", "0")
	stream := must(watch.Stream(ctx))
	events := json.NewDecoder(stream)
	var watching sync.WaitGroup
	f.Cleanup(func() {
		stop()
		watching.Wait()
	})
	watching.Go(func() {
		for cut := map[string]bool{}; ; {
			var event struct{ Object corev1.Pod }
			err := events.Decode(&event)
			if errors.Is(err, io.EOF) { // The API server may end a watch at any time. A new one lists every Pod first.
				_ = stream.Close()
				stream, err = watch.Stream(ctx)
				if events = json.NewDecoder(stream); err == nil {
					continue
				}
			}
			if err != nil {
				if ctx.Err() == nil {
					f.Errorf("the watch broke: %v", err)
				}
				return
			}
			spec, address := event.Object.Spec, event.Object.Status.PodIP
			ours := spec.RuntimeClassName != nil && !slices.ContainsFunc(spec.Containers[0].Env, sealed)
			if ours && address != "" && !cut[address] {
				cut[address] = true
				filter("cut", address)
				defer filter("mend", address)
			}
		}
	})
}

func TestUnenforcedPolicyRefusesTheCall(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.opts.NetworkPolicy = true
	var workspace string
	session := f.session(func(c *plugin.Config) { workspace = c.Policy.Workspace })
	got := f.python(session, "open('ran', 'w')")
	if !strings.Contains(got, "a new Pod can reach 10.96.0.1:443") || len(must(filepath.Glob(workspace+"/*"))) > 0 {
		t.Errorf("got %s", got)
	}
	spec := f.bare("")
	spec.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}
	_, err := f.Start(t.Context(), spec)
	wantError(t, err, "KUBERNETES_SERVICE_")
}

// A proof means something only if each of its targets answers a Pod that no policy holds.
func TestProofTargetsAreOpenWithoutAPolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	api, server := f.draft(f.bare("import socket; s = socket.create_server(('', 8080)); print('listening'); input()"))
	server.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080}}
	must(api.launch(t.Context(), server))
	testenv.Await(t, "the server listens", func() bool { return len(api.log(t.Context(), server.Name)) > 0 })

	p := f.start(f.bare(attempts +
		"while True: print(attempt(lambda: socket.create_connection(input().split(':'), 9)))"))
	pod := f.pod(p.name)
	pod.OwnerReferences = owners("glovebox/"+server.Name+"/uid", "glovebox")
	targets := must(api.proofTargets(t.Context(), pod))
	if len(targets) != 2 {
		t.Fatalf("the targets are %q", targets)
	}
	for _, target := range targets {
		if got := f.ask(p, target); got != "ok" {
			t.Errorf("%s: %s", target, got)
		}
	}
}

// serveWheel is a package index with one package, app.
func serveWheel(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, ".whl") {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, `<a href="/app-1-py3-none-any.whl">app-1-py3-none-any.whl</a>`)
		return
	}
	wheel := zip.NewWriter(w)
	defer wheel.Close()
	for _, file := range [][2]string{
		{"app.py", "NAME = 'installed'"},
		{"app-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1\n"},
		{"app-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
		{"app-1.dist-info/RECORD", ""},
	} {
		_, _ = io.WriteString(must(wheel.Create(file[0])), file[1])
	}
}

// TestNeighboursAreOutOfReach has the control, in which the same Pod reaches the API server.
func TestEnforcedPolicyGivesLoopbackTheGateAndPackages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.enforce()
	server := httptest.NewServer(http.HandlerFunc(serveWheel))
	defer server.Close()
	session := f.session(func(c *plugin.Config) {
		c.Policy.Network.Allow = []policy.Rule{must(policy.ParseRule(server.Listener.Addr().String()))}
		c.Packages.Index = server.URL + "/simple"
	})
	got := f.python(session, attempts+fmt.Sprintf(`
import app, urllib.request
own = socket.create_server(("127.0.0.1", 80))
print(
    app.NAME,
    attempt(lambda: socket.create_connection(("localhost", 80))),
    urllib.request.urlopen(%q).status,
    attempt(lambda: socket.create_connection((os.environ["KUBERNETES_SERVICE_HOST"], 443), 1)) != "ok",
)`, server.URL), "app")
	if !strings.HasPrefix(got, "installed ok 200 True") {
		t.Errorf("got %s", got)
	}
}
