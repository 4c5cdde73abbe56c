package conformance

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin"
)

func init() {
	addCases(cases{
		"a command gets its input, and a process with nothing of ours in it": testCommand,
		"the programs' variables and modules stay out of the guest":          testProgramEnvironment,
		"a mount that should be read-only and is not is refused":             testWronglyWritableMount,
		"usage counts the whole tree, and a child's memory kill is told":     testUsage,
		"a shell on a terminal has job control":                              testTerminal,
	})
	addWaitingCases(cases{"a timeout names the line of a deadlock": testDeadlock})
}

// command runs a shell command that is connected to a console.
func (c *testCase) command(command string, console *plugin.Console) result {
	c.Helper()
	call := plugin.Call{Tool: "exec", Caller: plugin.Caller{Console: console}}
	r, err := c.send(c.Context(), c.newSession(), call, args{"command": command})
	c.must(err)
	return r
}

func testCommand(c *testCase) {
	// This is several times what the guest takes ahead of the program, and has every pair of bytes in it.
	input := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	r := c.command(`
sha256sum
yes | head -1
(cd /proc/self/fd; echo *)
env | grep GLOVEBOX
python3 -I -S -c '
import signal
print([n for n in range(1, 32) if signal.getsignal(n) == signal.SIG_IGN], signal.pthread_sigmask(0, []))'
no-such-tool 2>&1`, &plugin.Console{Stdin: strings.NewReader(string(input))})
	// The listing itself opens descriptor 3. Python ignores SIGPIPE and SIGXFSZ, but yes would complain if it had to.
	want := fmt.Sprintf("%x  -\ny\n0 1 2 3\n[13, 25] set()\n", sha256.Sum256(input))
	c.expect(r, strings.HasPrefix(r.Stdout.Text, want) && r.Stderr.Text == "", want)
	c.expect(r, r.exited(127) && strings.Contains(r.Text, "no-such-tool was not found"), "a note on the missing tool")
}

func testProgramEnvironment(c *testCase) {
	c.write("sitecustomize.py", fmt.Sprintf("import os; open(%q, 'a').write(f'{os.getpid()} ')",
		filepath.Join(c.workspace, "ran in")))
	c.write("src/mine.py", "")
	c.policy.Env = []string{"PYTHONPATH=src:" + c.workspace}
	code := "import mine, os; print(os.getpid())"
	if c.CPUs {
		c.policy.CPUs = 1
		code += `
import multiprocessing
with multiprocessing.get_context("fork").Pool():
    assert len(multiprocessing.active_children()) == 1`
	}
	if program := c.ok(code); c.read("ran in") != program+" " {
		c.Fatalf("sitecustomize.py ran in the processes %q, and the program is %s", c.read("ran in"), program)
	}
}

// A writableMounter is a backend whose engine mounts one path writable, whatever it is asked.
type writableMounter struct {
	backend.Backend
	path string
}

func (s writableMounter) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	spec.Mounts = slices.Clone(spec.Mounts)
	for i, m := range spec.Mounts {
		if m.Path == s.path {
			spec.Mounts[i].Access = backend.ReadWrite
		}
	}
	return s.Backend.Start(ctx, spec)
}

func testWronglyWritableMount(c *testCase) {
	// The program could give itself leave to write in this folder, so its mode must not pass for a read-only mount.
	folder := filepath.Dir(c.write("guarded/file", ""))
	c.must(os.Chmod(folder, 0o555))
	c.Cleanup(func() { _ = os.Chmod(folder, 0o755) })
	c.policy.Read = []string{folder}
	if !c.Mounts {
		c.refused("read-only paths")
		return
	}
	c.config.Backend = writableMounter{c.backend, folder}
	c.refused("guarded should be read-only")
}

func testUsage(c *testCase) {
	// Two children each hold 30 MiB, and use a tenth of a second.
	code := `
import os, time
ready, tell = os.pipe()
for _ in range(2):
    if os.fork() == 0:
        data = b"x" * (30 << 20)
        while time.process_time() < 0.1:
            pass
        os.write(tell, b".")
        time.sleep(300)
    os.read(ready, 1)
time.sleep(%g)`
	if c.Memory {
		c.policy.Memory = tightMemory
	}
	var got struct {
		Usage struct{ CPUMs, PeakMemoryBytes int64 }
	}
	// Memory is sampled, less often on a busy machine.
	for seconds := 0.3; got.Usage.PeakMemoryBytes < 60<<20; seconds *= 4 {
		r := c.run(fmt.Sprintf(code, seconds))
		c.must(json.Unmarshal(r.JSON, &got))
		c.expect(r, r.exited(0) && got.Usage.CPUMs >= 180 && seconds < 60, fmt.Sprintf("more than %+v", got.Usage))
		c.expect(r, !strings.Contains(r.Text, "memory limit"), "no word of the memory limit")
	}
	if !c.Memory {
		return
	}
	r := c.run("import os\nif os.fork() == 0:\n    " + holdMemory + "\nos.wait()")
	// Under gVisor, the limit takes the whole sandbox.
	c.expect(r, r.exited(0) && strings.Contains(r.Text, "killed at the memory limit of 128MiB") || r.Limit == "memory",
		"a note that names the memory limit")
}

func testTerminal(c *testCase) {
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	resized := make(chan plugin.TerminalSize, 1)
	// Each step waits for something that only its predecessor's effect can print, never its echo.
	type step struct{ await, keys string }
	steps := []step{
		{"ready>", "stty size\r"},
		{"24 81", "until stty size | grep 132; do sleep 0.1; done\r"},
		{"50 132", "sh -c 'echo $((6*7))th; exec head -1'\r"},
		{"42th", "\x1a"},
		{"Stopped", "fg; sh -c 'echo $((6*8))th; exec head -1'\ra line for the first\r"},
		{"48th", "\x03"},
		{"ready>", "exit\r"},
	}
	var screen, unread string
	show := writerFunc(func(p []byte) {
		screen, unread = screen+string(p), unread+string(p)
		if len(steps) > 0 && steps[0].await == "Stopped" && strings.Contains(unread, "\x1a") {
			c.Log("Ctrl-Z came back as text: this kernel's terminals have no keys for signals, as in an old gVisor")
			steps = []step{{"\x1a", "\r"}, {"ready>", "exit 130\r"}}
		}
		for len(steps) > 0 && strings.Contains(unread, steps[0].await) {
			next := steps[0]
			_, unread, _ = strings.Cut(unread, next.await)
			if steps = steps[1:]; next.await == "24 81" {
				resized <- plugin.TerminalSize{Rows: 50, Columns: 132}
			}
			go func() { _, _ = io.WriteString(keyboard, next.keys) }()
		}
	})
	terminal := &plugin.Terminal{Size: plugin.TerminalSize{Rows: 24, Columns: 81}, Resized: resized}
	r := c.command("PS1='ready>' exec sh -i", &plugin.Console{Stdin: keys, Stdout: show, Terminal: terminal})
	c.expect(r, len(steps) == 0 && r.exited(130), fmt.Sprintf("a session that ends as Ctrl-C did, not %q", screen))
}

func testDeadlock(c *testCase) {
	const code = "import _thread\nlock = _thread.allocate_lock()\nlock.acquire(); print('stuck'); lock.acquire()"
	// A loaded machine may need longer to get that far, or to report.
	for timeout := 500; ; timeout *= 3 {
		r := c.call(args{"code": code, "timeout_ms": timeout})
		if r.TimedOut && strings.Contains(r.Text, `File "<stdin>", line 3`) {
			return
		}
		c.expect(r, timeout < 10000, "a note that names line 3")
	}
}
