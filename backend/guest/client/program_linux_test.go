package client_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

func TestFilesAndModules(t *testing.T) {
	r := newRig(t)
	const source = "import sys, sibling\nprint(__file__, sys.argv, sys.path[:2], __doc__)\n"
	r.write("tools/sibling.py", "")
	file := r.write("tools/r.py", source)
	r.prints(program(protocol.Start{Source: []byte(source), File: "tools/r.py", Args: []string{"", "-v=1"}}, nil),
		file+" ['tools/r.py', '', '-v=1'] ['"+filepath.Dir(file)+"', ''] None")

	file = r.write("fails.py", "import sys\nraise ValueError(sys.argv[1:])\n")
	got := r.run(program(protocol.Start{Module: "fails", Args: []string{"a"}}, nil))
	r.expect(got, got.Code == 1 && strings.Contains(got.stderr, file+`", line 2`) &&
		strings.HasSuffix(got.stderr, "ValueError: ['a']\n") && !strings.Contains(got.stderr, "<string>"))
	got = r.run(program(protocol.Start{Module: "absent"}, nil))
	r.expect(got, got.Code == 1 && got.Module == "absent" && strings.HasSuffix(got.stderr, "No module named absent\n"))
}

func TestCommandsThatCannotRun(t *testing.T) {
	r := newRig(t)
	script := r.write("script", "echo ran $1")
	for _, test := range []struct {
		request  client.Program
		code     int
		notFound string
	}{
		{argv("no such"), 127, "no such"},
		{argv("/nowhere/tool"), 127, "/nowhere/tool"},
		{shell("true; absent -v 2>&1"), 127, "absent"},
		{shell("/nowhere/tool"), 127, "/nowhere/tool"},
		{shell("sh -c absent"), 127, "absent"},
		{shell("absent || true"), 0, ""},
		{shell("exit 127"), 127, ""},
		{argv("./script"), 126, ""},
	} {
		got := r.run(test.request)
		r.expect(got, got.Code == test.code && got.NotFound == test.notFound)
	}
	if err := os.Chmod(script, 0o755); err != nil {
		t.Fatal(err)
	}
	r.prints(argv("./script", "$HOME"), "ran $HOME")
	if _, err := r.open().Run(t.Context(), argv("a\x00venv=/")); err == nil {
		t.Error("a NUL in an argument was taken")
	}
}

// An endless reader counts what has been read from it.
type endless struct{ count atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) { e.count.Add(int64(len(p))); return len(p), nil }

func TestInput(t *testing.T) {
	r := newRig(t)
	var unread endless
	r.prints(program(protocol.Start{Shell: "head -c 3000000 | wc -c"}, &unread), "3000000")
	if count := unread.count.Load(); count > 4000000 {
		t.Errorf("%d bytes were read for a program that took 3000000", count)
	}
	silent, writer := io.Pipe()
	defer writer.Close()
	r.prints(program(protocol.Start{Shell: "echo done"}, silent), "done")

	broken := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(errors.New("a bad disk")))
	got := r.run(program(protocol.Start{Argv: []string{"cat"}}, broken))
	r.expect(got, got.stdout == "part" && len(got.Notes) == 1 && strings.Contains(got.Notes[0], "a bad disk"))

	for source, reads := range map[string]bool{
		"import sys; sys.stdin.isatty()": false,
		"input()":                        true,
		"import os; os.system('cat')":    true,
	} {
		got := r.run(python(source))
		r.expect(got, got.ReadInput == reads)
	}
}

func TestSignalsReachTheWholeGroup(t *testing.T) {
	r := newRig(t)
	const child = "import signal; signal.signal(10, lambda *_: exit(print(1))); print(0, flush=True)\nwhile 1: pass"
	got := r.run(shell("trap 'echo 2' USR1; python3 -c '"+child+"'; exit 7"),
		cue{"0\n", func() { r.running().Signal(10) }})
	r.expect(got, got.Code == 7 && got.stdout == "0\n1\n2\n")
}

func TestTerminal(t *testing.T) {
	r := newRig(t)
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	press := func(text string) func() { return func() { go io.WriteString(keyboard, text) } } //nolint:errcheck
	got := r.run(client.Program{
		Stdin: keys, Terminal: &protocol.Size{Rows: 24, Columns: 81},
		Start: protocol.Start{Source: []byte(`
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH, signal.SIGINT])
print(*os.get_terminal_size(os.open("/dev/tty", os.O_RDWR)))
signal.sigwait([signal.SIGWINCH])
print(*os.get_terminal_size())
print(input().upper())
signal.sigwait([signal.SIGINT])`)}},
		cue{"81 24\r\n", func() { r.running().Resize(protocol.Size{Rows: 50, Columns: 132}) }},
		cue{"132 50\r\n", press("typed\r")},
		cue{"TYPED\r\n", press("\x03")})
	r.expect(got, got.Code == 0 && got.Signal == 0 && strings.Contains(got.stdout, "typed\r\nTYPED\r\n"))

	got = r.run(client.Program{
		Start: protocol.Start{Argv: []string{"wc", "-c"}}, Stdin: strings.NewReader("abc"), Terminal: &protocol.Size{},
	})
	r.expect(got, got.Code == 0 && got.stdout == "abc3\r\n")
}

func TestStack(t *testing.T) {
	r := newRig(t)
	// The second call of the C function never returns, and holds the interpreter's lock.
	request := python(`import ctypes, os, threading
threading.Thread(target=threading.Event().wait).start()
def 死锁(libc=ctypes.PyDLL(None), mutex=ctypes.create_string_buffer(64)):
    libc.pthread_mutex_lock(mutex); print("stuck"); libc.pthread_mutex_lock(mutex)
死锁()`)
	request.Cancel = func() protocol.Kill { return protocol.Kill{Stack: true} }
	got := r.stopAt("stuck\n", request)
	r.expect(got, got.Reported && got.stderr == "" && strings.Contains(got.Stack, "; another thread: ") &&
		strings.HasPrefix(got.Stack, "File \"<stdin>\", line 4, in 死锁 (`libc.pthread_mutex_lock") &&
		strings.Contains(got.Stack, "line 5, in <module> (`死锁()`);") && !strings.Contains(got.Stack, "<string>"))

	request.Source = []byte("import signal; signal.signal(signal.SIGRTMAX, signal.SIG_IGN); print(); signal.pause()")
	got = r.stopAt("\n", request)
	r.expect(got, got.Stack == "")
}

func TestBufferedOutputSurvivesAKill(t *testing.T) {
	r := newRig(t)
	request := python("import os\nprint('held')\nos.write(1, b'direct ')\nwhile True: pass")
	request.Buffered = true
	got := r.stopAt("direct ", request)
	r.expect(got, got.stdout == "direct held\n" && got.Stack == "")
}

func TestUsageLeavesPreloadingOut(t *testing.T) {
	r := newRig(t)
	const burn = "import time\nwhile time.process_time() < 0.4: pass\n"
	r.env, r.options.Preload = []string{"PYTHONPATH=" + filepath.Dir(r.write("burn.py", burn))}, []string{"burn"}
	r.dir = t.TempDir() // Nothing is preloaded from the workspace.
	for _, idle := range []client.Program{argv("true"), python("import sys; sys.modules['burn']")} {
		got := r.run(idle)
		r.expect(got, got.Code == 0 && got.CPU < 300*time.Millisecond && got.PeakMemory > 0)
	}
	r.options.Preload = nil
	got := r.run(shell("python3 -m burn; true"))
	r.expect(got, got.CPU >= 350*time.Millisecond)
}

func TestVariablesThatAnInterpreterReadsAsItStarts(t *testing.T) {
	r := newRig(t)
	r.options.Preload, r.env = []string{"decimal"}, []string{"PYTHONHASHSEED=0", "PYTHONPATH=src"}
	r.write("src/mine.py", "")
	report := python("import mine, sys; print(sys.flags.hash_randomization, 'decimal' in sys.modules)")
	r.prints(report, "0 True")

	// Code from the workspace runs once, in the program, and not before it has been asked for.
	r.write("src/sitecustomize.py", "print('customized', end=' ')")
	r.prints(report, "customized 0 False")
	r.env = []string{"PYTHONPATH=" + filepath.Join(r.dir, "src"), "PYTHONWARNINGS=error", "PYTHONHASHSEED=0"}
	r.prints(report, "customized 0 False")
}

func TestZones(t *testing.T) {
	r := newRig(t)
	offset := python(`import os, time; print(time.strftime("%z"), os.popen("date +%z").read())`)
	// An hour's rule needs no file on the host, and the zone file that is made here has no name in the sandbox.
	file := r.write("zone", "TZif"+strings.Repeat("\x00", 35)+"\x01\x00\x00\x00\x04"+"\x00\x00\x0e\x10\x00\x00ONE\x00")
	for setting, want := range map[string]string{"JST-9": "+0900 +0900", file: "+0100 +0100", "UTC0": "+0000 +0000"} {
		t.Setenv("TZ", setting)
		r.options.Zone = client.HostZone()
		r.prints(offset, want)
	}
	r.env = []string{"TZ=EST5"}
	r.prints(offset, "-0500 -0500")
}
