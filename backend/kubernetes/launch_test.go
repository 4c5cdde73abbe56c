package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// Nothing listens there, on a node's own loopback.
const absentImage = "127.0.0.1:1/absent:1"

func TestCheck(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.opts.RuntimeClass = "installed"
	info, err := f.Check(t.Context(), f.image)
	if err != nil || !regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(info.ImageID) ||
		!regexp.MustCompile(`node node\d, RuntimeClass installed$`).MatchString(info.Detail) {
		t.Errorf("got %+v, %v", info, err)
	}
	if _, err := f.Check(t.Context(), absentImage); !errors.Is(err, backend.ErrNoImage) {
		t.Errorf("an absent image gives %v", err)
	}
}

func TestObstaclesAreNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*corev1.PodSpec)
		want   []string
	}{
		"no node": {
			func(p *corev1.PodSpec) { p.NodeSelector["absent"] = "true" },
			[]string{"no node can take the Pod", "0/2 nodes"},
		},
		"no claim": {
			func(p *corev1.PodSpec) { p.Volumes[len(p.Volumes)-1].PersistentVolumeClaim.ClaimName = "absent" },
			[]string{"no node can take the Pod", `"absent" not found`},
		},
		"no image": {
			func(p *corev1.PodSpec) { p.Containers[0].Image = absentImage },
			[]string{"cannot pull " + absentImage, "connection refused"},
		},
		"bad image name": {
			func(p *corev1.PodSpec) { p.Containers[0].Image = "127.0.0.1:1/A::" },
			[]string{"cannot pull", "invalid reference format"},
		},
		"no python": {
			func(p *corev1.PodSpec) { p.Containers[0].Image = "localhost/pause:test" },
			[]string{"could not be started", "not found"},
		},
		"over quota": {
			func(p *corev1.PodSpec) { p.Containers[0].Resources = resources(backend.Limits{Memory: 1 << 40}) },
			[]string{"refused the Pod", "exceeded quota"},
		},
		"no RuntimeClass": {
			func(p *corev1.PodSpec) { p.RuntimeClassName = new("absent") },
			[]string{"refused the Pod", `RuntimeClass "absent" not found`},
		},
		"no runtime": {
			func(p *corev1.PodSpec) { p.RuntimeClassName = new("not-installed") },
			[]string{"did not start", `no runtime for "absent"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			api, pod := f.draft(f.bare(""))
			c.change(&pod.Spec)
			_, err := api.launch(t.Context(), pod)
			wantError(t, err, c.want...)
			if !f.deleted(pod.Name) {
				t.Error("the Pod was left behind")
			}
		})
	}
}

func TestCancelledLaunchLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	api, pod := f.draft(f.bare(""))
	pod.Spec.SchedulerName = "absent"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	launched := make(chan error, 1)
	go func() {
		_, err := api.launch(ctx, pod)
		launched <- err
	}()
	testenv.Await(t, "the Pod is made", func() bool { return f.pod(pod.Name) != nil })
	cancel()
	if err := <-launched; !errors.Is(err, context.Canceled) || !f.deleted(pod.Name) {
		t.Errorf("got %v; deleted: %v", err, f.deleted(pod.Name))
	}
}

func TestCause(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]string{
		"raise SystemExit('before attach')":         "status 1): before attach",
		"input(); raise SystemExit('after attach')": "status 1): after attach",
		"input(); raise SystemExit(137)":            "status 137",
		"input(); b'x' * (256 << 20)":               backend.ErrOutOfMemory.Error(),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			spec := f.bare(code)
			spec.Limits.Memory = 64 << 20
			p := f.start(spec)
			_, _ = io.WriteString(p, "\n")
			_, _ = io.Copy(io.Discard, p)
			wantError(t, p.Cause(), want)
		})
	}
}

func TestRunsSpreadOverNodes(t *testing.T) {
	f := newFixture(t)
	nodes := map[string]int{}
	for range 4 {
		got, sandbox := f.run(f, f.bare(""), "print(6 * 7)")
		if got != "42" {
			t.Fatal(got)
		}
		nodes[sandbox.Info().Detail]++
	}
	if len(nodes) != 2 {
		t.Errorf("ran on %v", nodes)
	}
	t.Log(nodes)
}

// The test binary goes to a Pod with the server's service account, and starts a sandbox from there.
func TestFromInsideTheCluster(t *testing.T) {
	t.Parallel()
	const mountEnv, imageEnv = "GLOVEBOX_TEST_INSIDE_MOUNT", "GLOVEBOX_TEST_IMAGE"
	if mount := os.Getenv(mountEnv); mount != "" {
		inside := New(Options{Claim: "workspaces", Mount: mount}).(*cluster)
		f := fixture{TB: t, cluster: inside, image: os.Getenv(imageEnv)}
		got, sandbox := f.run(f, f.bare(""), "print(6 * 7)")
		fmt.Println(got, sandbox.Info().Detail)
		return
	}
	f := newFixture(t)
	dir := f.folder()
	if err := os.WriteFile(dir+"/test", must(os.ReadFile(os.Args[0])), 0o755); err != nil {
		t.Fatal(err)
	}
	spec := f.bare("", backend.Mount{Path: dir})
	spec.Argv = []string{dir + "/test", "-test.run=^" + t.Name() + "$"}
	spec.Env = []string{mountEnv + "=" + dir, imageEnv + "=" + f.image}
	api, pod := f.draft(spec)
	pod.Spec.ServiceAccountName, pod.Spec.AutomountServiceAccountToken = "glovebox", nil
	must(api.launch(t.Context(), pod))
	f.awaitEnd(pod.Name)
	got := string(api.log(t.Context(), pod.Name))
	if !strings.HasPrefix(got, "42 Kubernetes, namespace glovebox") || !strings.HasSuffix(got, "PASS\n") {
		t.Error(got)
	}
}
