package trap

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// run runs a shell script under the filter, and returns once Serve has.
func run(t *testing.T, script string, handle func(*Call)) string {
	t.Helper()
	var output strings.Builder
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TempDir(), strings.NewReader(""), &output, &output
	listeners, done := make(chan int), make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			panic("the main thread never exits")
		}
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, err := Install(Filter(true))
		listeners <- listener
		if err == nil {
			err = cmd.Run()
		}
		go func() { done <- err }()
	}()
	if listener := <-listeners; listener >= 0 {
		Serve(listener, handle)
	}
	if err := <-done; err != nil {
		t.Fatal(err, output.String())
	}
	return output.String()
}

func init() { runtime.LockOSThread() }

func TestEachAnswerReachesTheProgram(t *testing.T) {
	other, err := os.Create(t.TempDir() + "/other")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	const script = "mkdir real refused feigned; echo text >swapped; cat /etc/passwd >/dev/null; ls"
	output := run(t, script, func(call *Call) {
		if !Stops(call.Number) {
			t.Errorf("Stops(%d) is false", call.Number)
		}
		name, err := call.String(call.Args[0])
		if err != nil {
			name, _ = call.String(call.Args[1])
		}
		switch name {
		case "/etc/passwd":
			t.Error("a read was stopped")
			_ = call.Continue()
		case "refused":
			go call.Fail(unix.EDQUOT) //nolint:errcheck // The output shows it.
		case "feigned":
			_ = call.Return(0)
		case "swapped":
			_ = call.ReturnFD(int(other.Fd()), false)
		default:
			_ = call.Continue()
		}
	})
	if !strings.HasSuffix(output, "quota exceeded\nreal\n") {
		t.Errorf("output = %q", output)
	}
	if text, _ := os.ReadFile(other.Name()); string(text) != "text\n" {
		t.Errorf("the descriptor got %q", text)
	}
}
