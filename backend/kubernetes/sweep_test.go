package kubernetes

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
)

func (f fixture) awaitEnd(name string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	if _, err := f.admin.await(ctx, f.pod(name), ended); err != nil {
		f.Fatalf("%s lives on: %v", name, err)
	}
}

const echo = "while True: print(input())"

// This test is not parallel, as another's sweep would hide what happens unaided.
func TestPodsEndWithTheirProcess(t *testing.T) {
	f := newFixture(t)
	const asOwner = "GLOVEBOX_TEST_AS_OWNER"
	if os.Getenv(asOwner) != "" {
		fmt.Println(f.start(f.bare("input()")).name)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	bystander := f.start(f.bare(echo))
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), asOwner+"=1")
	defer must(owner.StdinPipe()).Close()
	output := bufio.NewReader(must(owner.StdoutPipe()))
	if err := owner.Start(); err != nil {
		t.Fatal(err)
	}
	name := strings.TrimSpace(must(output.ReadString('\n')))
	newFixture(t).start(f.bare(echo))
	if f.deleted(name) || ended(f.pod(name)) {
		t.Fatalf("%s did not last while its owner lived", name)
	}

	_ = owner.Process.Kill()
	_ = owner.Wait()
	f.awaitEnd(name)
	newFixture(t).start(f.bare(echo))
	if !f.deleted(name) {
		t.Error("the next glovebox left the finished Pod")
	}
	if got := f.ask(bystander, "alive"); got != "alive" {
		t.Error(got)
	}
}

func TestPodsGoWithTheOwnerPod(t *testing.T) {
	f := newFixture(t)
	server := f.start(f.bare(echo))
	t.Setenv(ownerEnv, fmt.Sprintf("glovebox/%s/%s", server.name, f.pod(server.name).UID))
	p := f.start(f.bare(echo))
	if got := f.ask(p, "alive"); got != "alive" {
		t.Fatal(got)
	}
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	f.awaitEnd(p.name)
	wantError(t, p.Cause(), "was deleted")
}

func TestSweepTakesOnlyTheUnattached(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	attached := f.start(f.bare(echo))
	api, unattached := f.draft(f.bare("input()"))
	must(api.launch(t.Context(), unattached))
	for _, later := range []time.Duration{0, time.Hour} {
		api.sweep(t.Context(), func(pod *corev1.Pod) bool {
			return (pod.Name == attached.name || pod.Name == unattached.Name) &&
				abandoned(pod, "", time.Now().Add(later))
		})
		if f.deleted(attached.name) || f.deleted(unattached.Name) != (later > 0) {
			t.Errorf("after %v: deleted attached %v, unattached %v",
				later, f.deleted(attached.name), f.deleted(unattached.Name))
		}
	}
}

func TestCloseKillsAProcessThatLingers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	dir := f.folder()
	lock := flock.New(dir+"/lock", flock.SetPermissions(0o644))
	free := func() bool {
		defer lock.Close()
		return must(lock.TryLock())
	}
	free() // which makes the file
	p := f.start(f.bare(`
import fcntl, os, time
lock = open(input())
fcntl.flock(lock, fcntl.LOCK_EX)
print("locked")
os.closerange(0, 3)
time.sleep(300)
`, backend.Mount{Path: dir}))
	if f.ask(p, lock.Path()); free() {
		t.Fatal("the process does not hold the lock")
	}
	if err := p.Close(); err != nil || !free() {
		t.Errorf("the process outlived Close: %v", err)
	}
}
