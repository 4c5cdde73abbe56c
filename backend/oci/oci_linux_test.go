package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/interiortest"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/images/unpacked"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// can is a shell function that prints whether its command succeeds.
const can = `can() { if (eval "$1") >/dev/null 2>&1; then echo yes; else echo no; fi; }; `

// outsideTmp returns a folder whose mount point falls in the image, not in scratch space.
func outsideTmp(t *testing.T) string {
	dir, err := os.MkdirTemp("/var/tmp", "gbtest")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func conform(t *testing.T, r rig) {
	shared := func(*testing.T, string) backend.Backend { return r.Backend }
	conformance.Run(t, conformance.Config{Image: r.image, New: shared})
}

func TestConformance(t *testing.T) {
	onRuntimes(t, conform, "runc")
}

// These are too slow for every change. The other tests check how a sandbox is set up on every runtime.
func TestConformanceOnOtherRuntimes(t *testing.T) {
	testenv.Extended(t)
	onRuntimes(t, conform, "crun", "runsc", "rootless-runc", "rootless-runsc")
}

func TestInterior(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		config := interiortest.Config{Image: r.image, Listener: true, Mounts: 2000}
		if strings.Contains(r.options.Runtime, runsc) {
			config.Listener, config.Mounts = false, 100
		}
		interiortest.Run(t, r, config)
	})
}

func TestConformanceForked(t *testing.T) {
	onRuntimes(t, conformForked, "runc")
}

func TestConformanceOnOtherRuntimesForked(t *testing.T) {
	testenv.Extended(t)
	onRuntimes(t, conformForked, "crun", "rootless-runc")
}

func conformForked(t *testing.T, r rig) {
	forking := func(*testing.T, string) backend.Backend { return interiortest.Forking(r.Backend) }
	conformance.Run(t, conformance.Config{Image: r.image, New: forking})
}

func TestForks(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		if strings.Contains(r.options.Runtime, runsc) {
			_, err := interiortest.Forking(r.Backend).Start(t.Context(), r.spec(""))
			if !errors.Is(err, errNoForks) {
				t.Errorf("under gVisor: %v", err)
			}
		} else {
			interiortest.RunForks(t, r.Backend, r.image)
		}
		r.expectClean(t, os.Getpid())
	})
}

func TestMounts(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		defer syscall.Umask(syscall.Umask(0o077))
		for _, parent := range []string{outsideTmp(t), testenv.SharedDir(t)} {
			work := populate(t, filepath.Join(parent, "a b,c:d\\数据\n"), map[string]string{
				".env": "x", "open": "x", "ro/f": "x", "secret/key": "x", "secret/deep/shown/f": "x",
			})
			spec := r.spec(can+`cd "$W"; can 'echo > new'; can 'cat open'; can 'cat ro/f'; can 'echo ro/*|grep ro/f'
				can 'echo > secret/deep/shown/g'; can 'cp /bin/true /tmp && /tmp/true'; can 'echo > ~/f'; echo /
				can 'echo > ro/g'; can 'cat .env'; can 'cat secret/key'; can 'echo secret/*|grep deep'
				can 'chmod 700 secret'; can 'echo > /f'; can 'echo > /usr/f'; can 'echo > /sys/fs/cgroup/f'`,
				backend.Mount{Path: work, Access: backend.ReadWrite},
				backend.Mount{Path: work + "/.env", Access: backend.Hidden},
				backend.Mount{Path: work + "/ro"},
				backend.Mount{Path: work + "/secret", Access: backend.Hidden},
				backend.Mount{Path: work + "/secret/deep/shown", Access: backend.ReadWrite})
			spec.Env = []string{"W=" + work}
			if spec.UID == 0 {
				spec.UID, spec.GID = 4321, 4321
				must(t, filepath.WalkDir(work, func(path string, _ fs.DirEntry, _ error) error {
					return os.Chown(path, 4321, 4321)
				}))
			}
			r.expect(t, spec, "yes yes yes yes yes yes yes / no no no no no no no no")
			info, err := os.Stat(work + "/new")
			must(t, err)
			if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != spec.UID {
				t.Errorf("a new file belongs to %d, not %d", owner, spec.UID)
			}
		}
		r.expectClean(t, os.Getpid())
	})
}

func TestReadOnlyCoversSubmounts(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		// /dev is refused as a mount, and a user can make no submount of their own.
		dir := filepath.Dir(cgroupMount)
		script := fmt.Sprintf(`grep -c ' %s[^ ]* rw' /proc/self/mountinfo`, dir)
		if os.Getuid() == 0 {
			dir = populate(t, outsideTmp(t), map[string]string{"sub/": ""})
			must(t, syscall.Mount("tmpfs", dir+"/sub", "tmpfs", 0, ""))
			defer func() { must(t, syscall.Unmount(dir+"/sub", syscall.MNT_DETACH)) }()
			script = fmt.Sprintf(`touch %s/sub/f && echo 1 || echo 0`, dir)
			r.expect(t, r.spec(script, backend.Mount{Path: dir, Access: backend.ReadWrite}), "1")
		} else if strings.Contains(r.options.Runtime, runsc) {
			return
		}
		r.expect(t, r.spec(script, backend.Mount{Path: dir}), "0")
	})
}

func TestSandboxesDoNotSeeEachOthersPaths(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		var group sync.WaitGroup
		for range 4 {
			dir := outsideTmp(t)
			group.Go(func() { r.expect(t, r.spec("echo /var/tmp/*", backend.Mount{Path: dir}), dir) })
		}
		group.Wait()
		r.expect(t, r.spec("echo /var/tmp/*"), "/var/tmp/*")
	})
}

func TestRunningSandbox(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		const token = "a-token-of-the-operator"
		spec := r.spec(`test -n "$TOKEN" && echo && read x`)
		spec.Env = []string{"TOKEN=" + token}
		p := r.start(t, spec)
		state := filepath.Join(r.options.StateDir, "oci")
		must(t, filepath.WalkDir(state, func(path string, entry fs.DirEntry, _ error) error {
			if !entry.Type().IsRegular() {
				return nil
			}
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(token)) {
				t.Errorf("%s holds the environment", path)
			}
			return nil
		}))
		if group, err := syscall.Getpgid(p.(*process).pid); err != nil || group == syscall.Getpgrp() {
			t.Errorf("Ctrl-C would reach the sandbox: group %d, %v", group, err)
		}
		pruned, err := unpacked.Cache{StateDir: r.options.StateDir}.Prune(t.Context(), 0)
		if err != nil || pruned.InUse != 1 || len(pruned.Removed) != 0 {
			t.Errorf("pruned %+v, %v", pruned, err)
		}
		info, err := r.Check(t.Context(), r.image)
		if err != nil || info.Guarantees != p.Info().Guarantees || info.ImageID != p.Info().ImageID {
			t.Errorf("Check says %+v, %v; the sandbox %+v", info, err, p.Info())
		}
		if len(r.traces(os.Getpid())) == 0 {
			t.Error("a running sandbox has no traces, so their absence proves nothing")
		}
		must(t, p.Close())
		r.expectClean(t, os.Getpid())
	})
}

func TestCause(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		p := r.start(t, r.spec("echo; echo last words >&2"))
		if err := p.Cause(); !strings.Contains(err.Error(), "last words") {
			t.Error(err)
		}
		if p.Info().Guarantees.Memory {
			p = r.start(t, r.spec(`echo; exec python3 -c 'b"x" * (1 << 30)'`))
			_, _ = io.Copy(io.Discard, p)
			if err := p.Cause(); !errors.Is(err, backend.ErrOutOfMemory) {
				t.Error(err)
			}
		}
	})
}

func TestCancelLeavesNothing(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		must(t, r.start(t, r.spec("echo")).Close())
		for delay := 250 * time.Microsecond; delay < 100*time.Millisecond; delay *= 3 {
			ctx, cancel := context.WithTimeout(t.Context(), delay)
			if p, err := r.Start(ctx, r.spec("exec sleep 300")); err == nil {
				must(t, p.Close())
			} else if !errors.Is(err, context.DeadlineExceeded) {
				t.Error(err)
			}
			cancel()
			r.expectClean(t, os.Getpid())
		}
	})
}

func TestSweep(t *testing.T) {
	eachRuntime(t, func(t *testing.T, r rig) {
		const victimEnv = "GLOVEBOX_TEST_OCI_VICTIM"
		if os.Getenv(victimEnv) != "" {
			p := r.start(t, r.spec("echo; exec sleep 300")) // deaf to the end of stdin
			fmt.Println(p.(*process).pid)
			must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		bystander := r.start(t, r.spec("echo; cat"))
		var victim *exec.Cmd
		var pid []byte
		running := func() bool {
			stat := readText("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
			return len(pid) > 0 && stat != "" && !strings.Contains(stat, ") Z ")
		}
		// Any glovebox on this machine, such as another test's, may sweep the orphan's cgroup first.
		for tries := 0; !running() || len(r.traces(victim.Process.Pid)) == 0; tries++ {
			if tries == 5 {
				t.Fatalf("there is nothing to sweep: %s", pid)
			}
			victim = exec.Command(os.Args[0], "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
			victim.Env = append(os.Environ(), victimEnv+"=1")
			pid, _ = victim.Output()
		}
		r.Backend = New(r.options)
		r.expect(t, r.spec("echo next"), "next")
		r.expectClean(t, victim.Process.Pid)
		if running() {
			t.Error("the orphan is still running")
		}
		_, _ = bystander.Write([]byte("x"))
		if _, err := bystander.Read(make([]byte, 1)); err != nil {
			t.Errorf("the sweep took a live sandbox: %v", err)
		}
	})
}

func TestSweepTakesTheCgroupsOfForks(t *testing.T) {
	testenv.Root(t)
	r := newRig(t, runc)
	const victimEnv = "GLOVEBOX_TEST_OCI_VICTIM"
	if os.Getenv(victimEnv) != "" {
		spec := r.spec("")
		spec.Argv, spec.Limits.Memory = []string{"python3", "-c", "input()"}, 1<<30
		_, err := interiortest.Forking(r.Backend).Start(t.Context(), spec)
		must(t, err)
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	victim := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimEnv+"=1")
	out, _ := victim.Output()
	if len(r.traces(victim.Process.Pid)) == 0 {
		t.Fatalf("there is nothing to sweep: %s", out)
	}
	r.expect(t, r.spec("echo next"), "next")
	r.expectClean(t, victim.Process.Pid)
}

func TestRefusals(t *testing.T) {
	testenv.Tool(t, runc)
	r := newRig(t, "")
	r.expect(t, r.spec("echo works"), "works")
	for want, change := range map[string]func(*backend.Spec){
		"executable file not found": func(s *backend.Spec) { s.Argv[0], s.Env = "python3", []string{"PATH=/sbin"} },
		"name a narrower folder":    func(s *backend.Spec) { s.Mounts = []backend.Mount{{Path: "/"}} },
		"cannot mount /no such ":    func(s *backend.Spec) { s.Mounts = []backend.Mount{{Path: "/no\nsuch\x1b"}} },
	} {
		spec := r.spec("")
		change(&spec)
		if _, err := r.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.expectClean(t, os.Getpid())
	if _, err := r.Check(t.Context(), "localhost:1/absent"); !errors.Is(err, backend.ErrNoImage) {
		t.Errorf("an absent image: %v", err)
	}
	r.options.Runtime = "no-such-runtime"
	if _, err := New(r.options).Check(t.Context(), r.image); err == nil || !strings.Contains(err.Error(), "--runtime") {
		t.Errorf("an absent runtime: %v", err)
	}
}

// The disk runs out at each step of a start in turn, until there is room for all.
func TestAFullStateFolderIsNamed(t *testing.T) {
	testenv.Root(t)
	r := newRig(t, runc)
	dir := filepath.Join(r.options.StateDir, "oci")
	must(t, os.MkdirAll(dir, 0o700))
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "nr_blocks=1,mode=700"))
	defer func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
	for blocks := 2; ; blocks++ {
		p, err := r.Start(t.Context(), r.spec("true"))
		if err == nil && blocks > 2 {
			must(t, p.Close())
			break
		} else if !strings.Contains(fmt.Sprint(err), "no space left") || blocks > 100 {
			t.Fatalf("with %d blocks: %v", blocks-1, err)
		}
		must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("nr_blocks=", blocks)))
	}
	r.expectClean(t, os.Getpid())
}

func TestBrokenRuntimeGivesWayToTheNext(t *testing.T) {
	r := newRig(t, "")
	broken := runtime{path: testenv.Tool(t, "false"), kind: crun}
	works := runtime{path: testenv.Tool(t, runc), kind: runc}
	b := r.Backend.(*ociBackend)
	h, err := b.host()
	must(t, err)
	must(t, b.tryEach(t.Context(), []runtime{broken, works}, func(r runtime) error {
		_, err := probe(t.Context(), h, r)
		return err
	}))
	if chosen := *b.chosen.Load(); chosen != works {
		t.Errorf("chose %v", chosen)
	}
	r.expectClean(t, os.Getpid())
}
