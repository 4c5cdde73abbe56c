package soak

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A rig is a workspace, a state folder and a backend, whose sandboxes it can
// tell from all others by a mark in their environment.
type rig struct {
	*testing.T
	binary, mark, engine  string
	workspace, state, tmp string
	flags, env            []string
	pids                  []int // of every glovebox that it started
}

func newRig(t *testing.T, flags []string) *rig {
	root := testenv.SharedDir(t)
	r := &rig{T: t, binary: testenv.Binary(t), mark: "SOAK=" + rand.Text(),
		workspace: root + "/workspace", state: root + "/state", tmp: root + "/tmp"}
	for _, dir := range []string{r.workspace, r.state, r.tmp} {
		r.must(os.Mkdir(dir, 0o755))
	}
	r.flags = slices.Concat([]string{"--workspace", r.workspace, "--state-dir", r.state, "--env", r.mark}, flags)
	r.env = append(testenv.Env(t), "TMPDIR="+r.tmp)
	if slices.Contains(flags, "docker") {
		r.engine = testenv.Need(t, "DOCKER")
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, slices.Concat(args, r.flags)...)
	cmd.Env = r.env
	if r.engine != "" {
		cmd.Env = append(slices.Clip(r.env), "DOCKER_HOST="+r.engine)
	}
	return cmd
}

// A server is one glovebox serve.
type server struct {
	*mcp.ClientSession
	process *os.Process
	stderr  *bytes.Buffer // may be read after Close
}

func (r *rig) serve(args ...string) server {
	cmd, stderr := r.command(append([]string{"serve"}, args...)...), &bytes.Buffer{}
	cmd.Stderr = stderr
	transport := &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Minute}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "soak"}, nil).Connect(r.Context(), transport, nil)
	r.must(err)
	r.Cleanup(func() { _ = session.Close() })
	r.pids = append(r.pids, cmd.Process.Pid)
	return server{session, cmd.Process, stderr}
}

// processes returns those in the rig's sandboxes.
func (r *rig) processes() []int { return testenv.Marked(r.mark) }

// templateProcesses is how many processes a server's template has, on a backend that forks.
const templateProcesses = 4

// unlessRunning lists the rig's processes, unless there are just that many apart from some templates.
func (r *rig) unlessRunning(count, mostTemplates int) []string {
	running := r.processes()
	for templates := range mostTemplates + 1 {
		if len(running) == count+templates*templateProcesses && (templates == 0 || r.engine == "") {
			return nil
		}
	}
	return []string{fmt.Sprint("the processes are ", running)}
}

// ours reports whether a glovebox of the rig's chose this name.
func (r *rig) ours(name string) bool {
	parts := strings.Split(name, "-")
	return len(parts) == 4 && strings.HasSuffix(parts[0], "glovebox") &&
		slices.ContainsFunc(r.pids, func(pid int) bool { return strconv.Itoa(pid) == parts[2] })
}

func (r *rig) containers() []string {
	if r.engine == "" {
		return nil
	}
	list := exec.Command(testenv.Tool(r, "docker"), "--host", r.engine, "ps", "--all", "--format", "{{.Names}}")
	out, err := list.Output()
	r.must(err)
	return slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !r.ours(name) })
}

// leftovers lists the containers, processes, mounts, cgroups and temporary files that are the rig's.
func (r *rig) leftovers() []string {
	found := r.containers()
	for _, pid := range r.processes() {
		found = append(found, fmt.Sprint("process ", pid))
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, r.workspace) || strings.Contains(line, r.state+"/") {
			found = append(found, "mount "+line)
		}
	}
	for _, root := range []string{"/sys/fs/cgroup", r.workspace, r.state, r.tmp} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil:
			case path == r.state+"/outputs" || path == r.state+"/images/roots": // kept on purpose
				return fs.SkipDir
			case r.ours(entry.Name()) || filepath.Dir(path) == r.tmp:
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}

// await waits until find finds nothing.
func (r *rig) await(what string, find func() []string) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if found := find(); len(found) == 0 {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("%s: %q", what, found)
		}
	}
}

// ownEngine starts a Docker engine for this rig alone, and returns a function that restarts it.
func (r *rig) ownEngine() (restart func()) {
	dir := testenv.SharedDir(r)
	r.engine = "unix://" + dir + "/api.sock"
	r.must(os.WriteFile(dir+"/daemon.json", []byte("{}"), 0o644))
	docker := func(args ...string) []string {
		cmd := exec.Command(testenv.Tool(r, "docker"), append([]string{"--host", r.engine}, args...)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return []string{string(out)}
		}
		return nil
	}
	var stop func()
	start := func() {
		daemon := exec.Command(testenv.Tool(r, "dockerd"), "--config-file", dir+"/daemon.json", "--host", r.engine,
			"--shutdown-timeout", "1", "--data-root", dir+"/data", "--exec-root", dir+"/exec", "--pidfile", dir+"/pid",
			"--bridge", "none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false")
		daemon.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		r.must(daemon.Start())
		stop = sync.OnceFunc(func() {
			_ = daemon.Process.Signal(syscall.SIGTERM)
			_ = daemon.Wait()
		})
		r.Cleanup(stop)
		r.await("the engine did not start", func() []string { return docker("version") })
	}
	start()
	if failure := docker("load", "--input", testenv.Need(r, "ARCHIVE")); failure != nil {
		r.Fatal(failure)
	}
	return func() { stop(); start() }
}

// ownDisk puts the state folder on a filesystem of its own, and returns a function that fills it.
func (r *rig) ownDisk() (fill func() (empty func())) {
	r.must(syscall.Mount("tmpfs", r.state, "tmpfs", 0, "size=8g,mode=700"))
	r.Cleanup(func() { _ = syscall.Unmount(r.state, syscall.MNT_DETACH) })
	r.flags = append(r.flags, "--state-dir", r.state)
	return func() func() {
		var disk syscall.Statfs_t
		r.must(syscall.Statfs(r.state, &disk))
		// A remount fails if a file has just grown past the new size, so try for a while.
		r.await("the state folder did not fill", func() []string {
			r.must(syscall.Statfs(r.state, &disk))
			full := fmt.Sprintf("nr_blocks=%d", max(disk.Blocks-disk.Bfree, 1))
			if err := syscall.Mount("", r.state, "", syscall.MS_REMOUNT, full); err != nil {
				return []string{err.Error()}
			}
			return nil
		})
		return func() { r.must(syscall.Mount("", r.state, "", syscall.MS_REMOUNT, "size=8g")) }
	}
}
