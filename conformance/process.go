package conformance

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// heartbeat starts a descendant in a new session, which adds to the file "beat" for ever.
const heartbeat = `
import os, time
if os.fork() == 0:
    os.setsid()
    while True:
        with open("beat", "a") as file:
            file.write(".")
        time.sleep(0.01)
while not os.path.exists("beat"):
    time.sleep(0.01)
print("beating")
`

// heartStopped checks that the heartbeat's descendant is dead. A second heart is the clock, so that a busy machine
// cannot make a live one look dead.
func (c *testCase) heartStopped() {
	c.Helper()
	before := c.read("beat")
	c.start(c.spec()).prints(`import os; os.mkdir("control"); os.chdir("control")`+heartbeat, "beating")
	c.await("a live heart has beaten 10 times", func() bool { return len(c.read("control/beat")) >= 10 })
	if c.read("beat") != before {
		c.Fatal("a descendant is still alive")
	}
}

// stall is how long a reader stops reading. It outlasts the time for which engines keep the output of a container
// that has ended.
const stall = 5 * time.Second

// A writerFunc sees output as it arrives.
type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func init() {
	addWaitingCases(slowProcessCases)
	addCases(processCases)
}

var slowProcessCases = cases{
	"a timeout keeps the output and kills every descendant": func(c *testCase) {
		// A loaded machine may need longer to get the descendant going.
		for timeout := 1000; ; timeout *= 3 {
			r := c.call(args{"code": heartbeat + "time.sleep(300)", "timeout_ms": timeout})
			if r.Stdout.Text == "" && timeout < 20000 {
				continue
			}
			want := fmt.Sprintf("\n[timed out after %dms]\n[killed by signal: SIGKILL]", timeout)
			c.expect(r, strings.HasPrefix(r.Text, "beating\n") && strings.HasSuffix(r.Text, want), "beating"+want)
			c.expect(r, r.TimedOut && r.ExitCode == nil && r.Limit == "", "a timeout")
			break
		}
		c.heartStopped()
	},
	"an abort kills even a stopped guest's program": func(c *testCase) {
		// Where PID 1 ignores the signal the guest itself reports; any other guest is closed on.
		source := heartbeat
		if c.Processes {
			source += "os.system('kill -STOP %d 2>/dev/null' % os.getppid())\n" // Where Landlock lets it.
		}
		ctx, cancel := context.WithCancel(c.Context())
		defer cancel()
		// A stopped guest passes on no output, so the cue is a file.
		go func() {
			for ctx.Err() == nil && c.read("cue") == "" {
				time.Sleep(10 * time.Millisecond)
			}
			cancel()
		}()
		r, err := c.try(ctx, args{"code": source + "open('cue', 'wb', 0).write(b'.'); time.sleep(300)"}, nil)
		c.must(err)
		c.expect(r, r.Aborted && !r.TimedOut && r.ExitCode == nil, "an abort")
		c.heartStopped()
	},
	"a stalled reader loses nothing": func(c *testCase) {
		// The small output fits in the engine's buffers, so the program ends during the stall.
		var both sync.WaitGroup
		for _, size := range []int{10 << 20, 100 << 10} {
			both.Go(func() {
				got := 0
				r, err := c.tryBytes(fmt.Sprintf("print('x' * %d, end='')", size), plugin.Console{
					Stderr: io.Discard,
					Stdout: writerFunc(func(p []byte) {
						if got == 0 {
							time.Sleep(stall)
						}
						got += len(p)
					}),
				})
				if err != nil || !r.exited(0) || got != size {
					c.Errorf("got %d of %d bytes: %v %s", got, size, err, r.Text)
				}
			})
		}
		both.Wait()
	},
}

var processCases = cases{
	"a descendant that holds stdout does not outlive the program": func(c *testCase) {
		r := c.run(heartbeat)
		c.expect(r, r.exited(0) && !r.TimedOut && r.Text == "beating\n", "exit 0 at once")
		c.heartStopped()
	},
	"exit 137 and signals are told apart": func(c *testCase) {
		r := c.run("raise SystemExit(137)")
		c.expect(r, r.exited(137) && r.Signal == nil && r.Limit == "", "exit 137")
		c.expect(r, r.Text == "(python completed with no output)\n[exit code: 137]", "the marker of exit 137")
		for number, name := range map[int]string{15: "SIGTERM", 9: "SIGKILL"} {
			r = c.run(fmt.Sprintf("import os; os.kill(os.getpid(), %d)", number))
			c.expect(r, r.ExitCode == nil && r.Signal != nil && *r.Signal == name, name)
			c.expect(r, !r.TimedOut && !r.Aborted && r.Limit == "", "no blame on a timeout, an abort or a limit")
		}
	},
	"long output keeps its head and tail, and is whole in the spill file": func(c *testCase) {
		r := c.run(`print("\n".join(map(str, range(200000)))); print("END")`)
		c.expect(r, r.exited(0) && r.Stdout.Truncated && len(r.Text) < 48000, "output that is cut")
		tail := "199999\nEND\n[output truncated; full output: " + r.Stdout.SpillPath + "]"
		c.expect(r, strings.HasPrefix(r.Text, "0\n1\n") && strings.HasSuffix(r.Text, tail), "head, tail and marker")
		var want []byte
		for i := range int64(200000) {
			want = append(strconv.AppendInt(want, i, 10), '\n')
		}
		if spilled, _ := os.ReadFile(r.Stdout.SpillPath); string(spilled) != string(want)+"END\n" {
			c.Fatalf("the spill file has %d bytes, which are not the program's %d", len(spilled), len(want)+4)
		}
	},
	"no character is split, and a bad byte is replaced": func(c *testCase) {
		r := c.run(`import os; print("a" + "界" * 70000); os.write(2, b"x\xffy")`)
		c.expect(r, r.Stdout.Truncated && !strings.ContainsRune(r.Stdout.Text, '\uFFFD'), "whole characters")
		c.expect(r, r.Stderr.Text == "x\uFFFDy", "one replacement character")
	},
	"words in the output are no denial": func(c *testCase) {
		r := c.run(`print("sandbox: permission denied; Read-only file system"); raise SystemExit(1)`)
		c.expect(r, r.exited(1) && !r.Sandbox.Denied && !strings.Contains(r.Text, "[sandbox"), "a plain exit 1")
	},
	"every byte value passes both ways": func(c *testCase) {
		var all, got []byte
		for b := range 256 {
			all = append(all, byte(b))
		}
		// Python's source cannot hold a NUL, a bare CR or, in a string, a bare quote or backslash.
		literal := strings.NewReplacer("\x00", `\x00`, "\r", `\r`, `"`, `\"`, `\`, `\\`).Replace(string(all))
		source := "# coding: latin-1\nimport os\n" +
			"os.write(1, \"\"\"" + literal + "\x10\x11\"\"\".encode('latin-1'))\n#\x10"
		r, err := c.tryBytes(source, plugin.Console{Stderr: io.Discard,
			Stdout: writerFunc(func(p []byte) { got = append(got, p...) })})
		c.must(err)
		c.expect(r, r.exited(0) && bytes.Equal(got, append(all, 0x10, 0x11)), fmt.Sprintf("all 256 bytes, not %q", got))
	},
	"the guest passes on no privilege, variable or sight of the host's processes": func(c *testCase) {
		c.policy.Env = []string{awkwardVariable}
		code := unprivileged
		if c.Processes {
			code += `
assert os.getppid() == 1
assert sorted(int(name) for name in os.listdir("/proc") if name.isdigit()) == [1, os.getpid()]`
		} else {
			c.reported()
		}
		c.ok(code + `
assert not [name for name in os.environ if name.startswith("GLOVEBOX")], os.environ`)
	},
	"a corrupted channel harms only its own run": func(c *testCase) {
		r, err := c.try(c.Context(), args{"code": `
import os, time
try:
    os.write(os.open(f"/proc/{os.getppid()}/fd/1", os.O_WRONLY), b"not a frame at all, by any means")
except OSError:
    raise SystemExit(7)
time.sleep(300)`}, nil)
		if err == nil {
			c.expect(r, r.exited(7), "the channel out of reach")
		} else if !strings.Contains(err.Error(), "corrupted") {
			c.Fatal(err)
		}
		c.prints("print(1)", "1")
	},
}
