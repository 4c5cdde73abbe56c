package docker

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A rig is one real engine with the test image.
type rig struct {
	backend.Backend
	options Options
	image   string
}

// newRig takes the name of the variable that has the engine's address.
func newRig(t *testing.T, variable, runtime string) rig {
	return rigAt(t, testenv.Need(t, variable), runtime)
}

func rigAt(t *testing.T, host, runtime string) rig {
	options := Options{Host: host, Runtime: runtime, StateDir: testenv.SharedDir(t)}
	return rig{New(options), options, testenv.Need(t, "IMAGE")}
}

// eachEngine runs test on Docker and Podman as root, and on rootless Podman as its owner.
func eachEngine(t *testing.T, test func(*testing.T, rig)) {
	t.Parallel()
	for _, variable := range []string{"DOCKER", "PODMAN", "PODMAN_ROOTLESS"} {
		t.Run(strings.ToLower(variable), func(t *testing.T) {
			testenv.Need(t, variable)
			if variable != "PODMAN_ROOTLESS" || testenv.AsUser(t) {
				test(t, newRig(t, variable, ""))
			}
		})
	}
}

func TestConformance(t *testing.T) {
	limited := backend.Guarantees{
		Files: true, Mounts: true, Network: true, Loopback: true, Processes: true,
		Memory: true, CPUs: true, Pids: true, Changes: true,
	}
	gvisor := limited
	gvisor.Pids, gvisor.Changes = false, false
	for _, c := range []struct {
		name, variable, runtime string
		user, pooled, extended  bool
		// declares keeps the suite from passing on a backend that promises less than it should.
		declares *backend.Guarantees
	}{
		{name: "docker", variable: "DOCKER", declares: &limited},
		{name: "docker-user-pooled", variable: "DOCKER", user: true, pooled: true, extended: true, declares: &limited},
		{name: "docker-runsc", variable: "DOCKER", runtime: "runsc", extended: true, declares: &gvisor},
		{name: "podman", variable: "PODMAN", declares: &limited},
		// Its limits depend on the machine.
		{name: "podman-rootless", variable: "PODMAN_ROOTLESS", user: true, extended: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.extended {
				testenv.Extended(t)
			}
			testenv.Need(t, c.variable)
			if c.user && !testenv.AsUser(t) {
				return
			}
			r := newRig(t, c.variable, c.runtime)
			info, err := r.Check(t.Context(), r.image)
			if err != nil || c.declares != nil && info.Guarantees != *c.declares {
				t.Fatalf("got %+v, %v", info, err)
			}
			t.Cleanup(func() { r.expectNone(t, os.Getpid()) })
			conformance.Run(t, conformance.Config{Image: r.image, New: func(t *testing.T, _ string) backend.Backend {
				if !c.pooled {
					return r
				}
				pool := backend.NewPool(r, backend.PoolOptions{Size: 1, Max: 8})
				t.Cleanup(func() { _ = pool.Close() })
				return pool
			}})
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func (r rig) spec(script string, mounts ...backend.Mount) backend.Spec {
	return backend.Spec{
		Image: r.image, Argv: []string{"sh", "-c", script}, Mounts: mounts, UID: os.Getuid(), GID: os.Getgid(),
	}
}

func (r rig) start(t *testing.T, spec backend.Spec) *process {
	t.Helper()
	p, err := r.Start(t.Context(), spec)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p.(*process)
}

// expect runs a sandbox to its end, and checks the words that it printed.
func (r rig) expect(t *testing.T, spec backend.Spec, want string) {
	t.Helper()
	// Podman may drop the output of a process that exits at once.
	spec.Argv = []string{"sh", "-c", spec.Argv[2] + `; printf '\0'; read x`}
	p := r.start(t, spec)
	var out []byte
	for b := make([]byte, 1); ; out = append(out, b[0]) {
		if _, err := io.ReadFull(p, b); err != nil {
			t.Fatalf("after %q: %v", out, p.Cause())
		} else if b[0] == 0 {
			break
		}
	}
	if got := strings.Join(strings.Fields(string(out)), " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// containers lists the engine's containers whose names have part in them.
func (r rig) containers(t *testing.T, part string) []string {
	t.Helper()
	client, err := engine.Connect(context.Background(), r.options.Host)
	must(t, err)
	defer client.Close()
	var names []string
	// Podman fails to list if a container goes meanwhile.
	testenv.Await(t, "the engine lists its containers", func() bool {
		names, err = containers.Client{Client: client}.List(context.Background())
		return err == nil
	})
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
}

// expectNone waits until the containers of the process pid are gone.
func (r rig) expectNone(t *testing.T, pid int) {
	t.Helper()
	r.expectGone(t, fmt.Sprintf("-%d-", pid))
}

func (r rig) expectGone(t *testing.T, part string) {
	t.Helper()
	testenv.Await(t, part+" is removed", func() bool { return len(r.containers(t, part)) == 0 })
}
