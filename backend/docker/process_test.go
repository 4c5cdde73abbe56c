//go:build unix

package docker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker/internal/containers"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// can is a shell function that prints whether its command succeeds.
const can = `can() { if (eval "$1") >/dev/null 2>&1; then echo yes; else echo no; fi; }; `

func TestPrivateWorkspaceWithAnOddName(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		parent := testenv.SharedDir(t)
		work := filepath.Join(parent, `a b,c:d\数据`)
		must(t, os.MkdirAll(work+"/hidden/shown", 0o700))
		must(t, os.WriteFile(work+"/hidden/key", nil, 0o644))
		spec := r.spec(can+`cd "$W"; can 'echo > new'; can 'echo > hidden/shown/new'
			can 'ls hidden/key'; can 'echo > /run/new'; can 'echo > /var/tmp/new'`,
			backend.Mount{Path: work, Access: backend.ReadWrite},
			backend.Mount{Path: work + "/hidden", Access: backend.Hidden},
			backend.Mount{Path: work + "/hidden/shown", Access: backend.ReadWrite})
		spec.Env = []string{"W=" + work}
		if spec.UID == 0 {
			spec.UID, spec.GID = 1001, 1001
			for _, m := range spec.Mounts {
				must(t, os.Chown(m.Path, 1001, 1001))
			}
		}
		r.expect(t, spec, "yes yes no no no")
		info, err := os.Stat(work + "/new")
		must(t, err)
		if owner := info.Sys().(*syscall.Stat_t); int(owner.Uid) != spec.UID || int(owner.Gid) != spec.GID {
			t.Errorf("a new file belongs to %d:%d, not %d:%d", owner.Uid, owner.Gid, spec.UID, spec.GID)
		}
		if entries, _ := os.ReadDir(parent); len(entries) != 1 {
			t.Errorf("stray folders: %v", entries)
		}
	})
}

// The engines have mount namespaces of their own, so the submounts must be ones
// that they had from the start. The sandbox only lists them.
func TestReadOnlyCoversSubmounts(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		r := newRig(t, variable, "")
		for access, want := range map[backend.Access]string{backend.ReadWrite: "yes", backend.ReadOnly: "no"} {
			spec := r.spec(can+`can 'grep " /sys/fs/cgroup[^ ]* rw.* - cgroup" /proc/self/mountinfo'`,
				backend.Mount{Path: "/sys/fs", Access: access})
			spec.UID, spec.GID = 4321, 4321
			r.expect(t, spec, want)
		}
	}
}

func TestImageIsInert(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		r.image = "localhost/" + ownedname.New()
		build := exec.Command(testenv.Tool(t, "docker"), "--host", r.options.Host, "build", "--tag", r.image, "-")
		build.Env = append(os.Environ(), "DOCKER_BUILDKIT=0", "DOCKER_CONFIG="+t.TempDir())
		build.Stdin = strings.NewReader("FROM " + testenv.Need(t, "BASE") + "\nENV KEPT=" + r.image +
			"\nVOLUME /var/tmp\nUSER 9:9\nENTRYPOINT [\"false\"]\nCMD [\"argument\"]\n")
		prints(t, build, "Successfully")
		t.Cleanup(func() {
			request, _ := http.NewRequest(http.MethodDelete, "http://engine/images/"+r.image+"?force=1", nil)
			response, err := r.transport().RoundTrip(request)
			must(t, err)
			must(t, response.Body.Close())
		})
		script := can + `echo $KEPT $0; can 'test $(id -u) = 9'; can 'echo > /var/tmp/f'; can 'echo > /tmp/f'`
		r.expect(t, r.spec(script), r.image+" sh no no yes")
	})
}

func TestEveryByteArrives(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		p := r.start(t, r.spec("exec cat"))
		all := make([]byte, 256)
		for i := range all {
			all[i] = byte(i)
		}
		// The last two are the keys that detach a terminal.
		for _, sent := range [][]byte{all, {0x10}, {0x11}} {
			_, err := p.Write(sent)
			must(t, err)
			got := make([]byte, len(sent))
			stuck := time.AfterFunc(engineTimeout, func() { _ = p.Close() })
			_, err = io.ReadFull(p, got)
			if stuck.Stop(); err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("sent %q and got %q, %v", sent, got, err)
			}
		}
	})
}

func TestCause(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		cause := func(script string) error {
			spec := r.spec("read x; " + script)
			spec.Limits.Memory = 64 << 20
			p := r.start(t, spec)
			_, _ = p.Write([]byte("\n"))
			_, _ = io.Copy(io.Discard, p)
			return p.Cause()
		}
		wantError(t, cause("echo last words >&2; exit 137"), "status 137", "last words")
		if info, _ := r.Check(t.Context(), r.image); info.Guarantees.Memory {
			if err := cause(`exec python3 -c 'b"x" * (1 << 30)'`); !errors.Is(err, backend.ErrOutOfMemory) {
				t.Error(err)
			}
		}
	})
}

func TestCloseKillsAProcessThatLingers(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		// The process holds a lock for as long as it lives.
		dir := testenv.SharedDir(t)
		lock := flock.New(dir + "/lock")
		free := func() bool {
			defer lock.Close()
			locked, err := lock.TryLock()
			must(t, err)
			return locked
		}
		script := "exec >&- 2>&- <&-; exec flock " + lock.Path() + " sleep 300"
		p := r.start(t, r.spec(script, backend.Mount{Path: dir, Access: backend.ReadWrite}))
		testenv.Await(t, "it takes the lock", func() bool { return !free() })
		if must(t, p.Close()); !free() {
			t.Error("the process outlived Close")
		}
		r.expectGone(t, p.name)
	})
}

// This test is not parallel, since it looks for any container of this process.
func TestCancelLeavesNothing(t *testing.T) {
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		r := newRig(t, variable, "")
		_, err := r.Check(t.Context(), r.image)
		must(t, err)
		for delay := time.Millisecond; delay < 200*time.Millisecond; delay *= 3 {
			ctx, cancel := context.WithTimeout(t.Context(), delay)
			if p, err := r.Start(ctx, r.spec("exec sleep 300")); err == nil {
				must(t, p.Close())
			} else if !errors.Is(err, context.DeadlineExceeded) {
				t.Error(err)
			}
			cancel()
		}
		r.expectNone(t, os.Getpid())
	}
}

func TestSweepTakesWhatTheDeadNeverStarted(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		bystander := r.start(t, r.spec("exec cat"))
		parts := strings.Split(bystander.name, "-")
		parts[2] = "2147483644" // above any real process id
		orphan := strings.Join(parts, "-")
		settings := containers.Settings{Name: orphan, Image: r.image, Argv: []string{"/bin/true"}}
		_, err := bystander.engine.Create(t.Context(), settings)
		must(t, err)

		r.Backend = New(r.options)
		r.expect(t, r.spec("echo next"), "next")
		r.expectGone(t, orphan)
		if len(r.containers(t, bystander.name)) != 1 {
			t.Error("the sweep took a live sandbox")
		}
	})
}

func TestRefusals(t *testing.T) {
	eachEngine(t, func(t *testing.T, r rig) {
		base := testenv.Need(t, "BASE")
		for want, change := range map[string]func(*backend.Spec){
			"executable file not found": func(s *backend.Spec) { s.Image, s.Argv = base, []string{"python3"} },
			"does not name an image":    func(s *backend.Spec) { s.Image = "../../info?" },
			"name the folders":          func(s *backend.Spec) { s.Mounts = []backend.Mount{{Path: "/"}} },
			"cannot mount a path":       func(s *backend.Spec) { s.Mounts = []backend.Mount{{Path: "/no/such"}} },
		} {
			spec := r.spec("true")
			change(&spec)
			_, err := r.Start(t.Context(), spec)
			wantError(t, err, want)
		}
		if _, err := r.Check(t.Context(), "localhost/absent"); !errors.Is(err, backend.ErrNoImage) {
			t.Errorf("an absent image: %v", err)
		}
		r.options.Runtime = "no-such-runtime"
		_, err := New(r.options).Start(t.Context(), r.spec("true"))
		wantError(t, err, "no-such-runtime")
	})
}

func TestRootlessEngineRunsOnlyAsItsOwner(t *testing.T) {
	testenv.Root(t)
	r := newRig(t, "PODMAN_ROOTLESS", "")
	_, err := r.Start(t.Context(), r.spec("true"))
	wantError(t, err, "only as its owner")
}
